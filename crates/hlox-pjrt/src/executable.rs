//! Compiled programs, and what a client may ask about them.

use std::io::{self, Write};
use std::sync::OnceLock;

use hlox::internal::{self, Team};
use hlox_devices::Seat;
use hlox_formats::Grid;

use crate::abi::{Address, Counted, NamedValue, Program, Start, Value};
use crate::error::{Error, Result};
use crate::ports::Ports;
use crate::stored::Stored;

/// `PJRT_Executable`.
pub(crate) struct Executable {
    pub compiled: hlox::Executable,
    pub parameters: Ports,
    pub results: Ports,
    pub has_loops: bool,
    pub grid: Grid,
    pub team: Team,
    name: String,
    has_shardy_ops: bool,
    stored: Stored,
    options: hlox::Options,
    costs: OnceLock<Result<[NamedValue; 2]>>,
}

/// A profile is complete when its program can run no more.
impl Drop for Executable {
    fn drop(&mut self) {
        if let Some(table) = internal::profile(&self.compiled) {
            _ = writeln!(io::stderr(), "hlox: profile of `{}`\n{table}", self.name);
        }
    }
}

impl Executable {
    pub fn compile(
        stored: Stored,
        options: &hlox::Options,
        grid: Grid,
        seats: Vec<Seat>,
    ) -> Result<Self> {
        hlox_runtime::check_process()?;
        let module = stored.module(grid)?;
        let (graph, signature) = (internal::graph(&module), internal::signature(&module));
        let arrays = signature.parameters.iter().filter(|port| !port.is_token);
        let donated: Vec<_> =
            arrays.enumerate().filter_map(|(number, port)| port.donation.map(|_| number)).collect();
        let (parameters, results) = internal::shapes(&module);
        Ok(Self {
            parameters: Ports::new(&signature.parameters, parameters.iter())?,
            results: Ports::new(&signature.results, results.iter())?,
            compiled: internal::compile_donating(&module, options, &donated)?,
            has_loops: internal::has_loops(&module),
            grid,
            team: Team::new(&module, options, seats),
            name: graph.name.clone(),
            has_shardy_ops: signature.has_shardy_ops,
            stored,
            options: options.clone(),
            costs: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn num_replicas(&self) -> usize {
        self.grid.replicas
    }

    pub fn num_partitions(&self) -> usize {
        self.grid.partitions
    }

    pub fn parameter_shardings(&self) -> (usize, (Address, Address)) {
        self.parameters.shardings(self.grid.partitions)
    }

    pub fn output_shardings(&self) -> (usize, (Address, Address)) {
        static NO_BYTES: &usize = &0;
        match self.results.shardings(self.grid.partitions) {
            // XLA gives an empty tuple of results one sharding, and JAX insists on it.
            (0, _) if self.grid.partitions > 1 => {
                (1, (Address::of(&raw const NO_BYTES), Address::of(NO_BYTES)))
            }
            shardings => shardings,
        }
    }

    pub fn num_outputs(&self) -> usize {
        self.results.list.len()
    }

    pub fn output_types(&self) -> &[u32] {
        self.results.element_types()
    }

    pub fn output_dimensions(&self) -> (usize, (Start<'_, i64>, Start<'_, usize>)) {
        self.results.dimensions()
    }

    pub fn output_layouts(&self) -> Counted<'_, Address> {
        self.results.layouts()
    }

    pub fn parameter_layouts(&self) -> Counted<'_, Address> {
        self.parameters.layouts()
    }

    pub fn output_memory_kinds(&self) -> (Counted<'_, Address>, Start<'_, usize>) {
        self.results.memory_kinds()
    }

    pub fn parameter_memory_kinds(&self) -> (Counted<'_, Address>, Start<'_, usize>) {
        self.parameters.memory_kinds()
    }

    /// The program as it came. The optimised one has ops that no client could read.
    pub fn program(&self, program: &mut Program) -> Result<()> {
        if self.has_shardy_ops {
            // jaxlib would fail to turn it into HLO. At this code, JAX says that there is no text.
            return Err(Error::unimplemented("a program with shardings has no text"));
        }
        program.fill(self.stored.format, &self.stored.code)
    }

    pub fn compile_options(&self) -> Vec<u8> {
        self.stored.options.clone()
    }

    pub fn serialize(&self) -> Vec<u8> {
        self.stored.encode()
    }

    pub fn code_size(&self) -> i64 {
        internal::code_bytes(&self.compiled) as i64
    }

    /// Few clients ask, so the program is read again rather than kept.
    pub fn costs(&self) -> Result<Counted<'_, NamedValue>> {
        let costs = self.costs.get_or_init(|| {
            let work = internal::work(&self.stored.module(self.grid)?, &self.options)?;
            let costs = [("flops", work.flops), ("bytes accessed", work.bytes)];
            Ok(costs.map(|(name, cost)| NamedValue::new(name, Value::Float(cost as f32))))
        });
        Ok(Counted(costs.as_ref().map_err(Clone::clone)?))
    }

    /// The bytes of code, arguments, results, results in donated arguments, and temporaries; the
    /// same five for the host, which has none apart from the device's; then the peak and the total.
    pub fn memory_stats(&self) -> [i64; 12] {
        let (arguments, results) = (self.parameters.bytes(), self.results.bytes());
        let aliased = internal::reused_bytes(&self.compiled);
        let temporary = internal::temp_bytes(&self.compiled);
        let total = arguments.saturating_add(results - aliased).saturating_add(temporary);
        let code = self.code_size() as usize;
        [code, arguments, results, aliased, temporary, 0, 0, 0, 0, 0, total, total]
            .map(|bytes| i64::try_from(bytes).unwrap_or(i64::MAX))
    }
}

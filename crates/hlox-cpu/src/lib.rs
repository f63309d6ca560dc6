//! Internal to hlox: the CPU back end, from a fused module to a program that runs.
//!
//! Each distinct fusion becomes a kernel. Scalar code and control flow become *driver* functions,
//! which call the kernels. Other launches are thunks that the runtime goes through, so a program
//! that has only those needs no driver.

#[expect(unsafe_code, reason = "calls generated code")]
mod compiled;
mod cut;
mod driver;
mod kernels;
mod lower;
#[cfg(test)]
mod tests;
mod trial;

use hlox_backend::{Backend, Listing, Loaded, Memory, Request, jobs};
use hlox_codegen::Code;
use hlox_ir::{Computation, ComputationId, Diagnostic, Module, Op, Shape, Target};
use hlox_kernel::{Function, Isa};
use hlox_opt::plan::{Plan, plan, plan_of};
use hlox_tile::TuningChoice;
use rustc_hash::{FxHashMap, FxHashSet};
use tracing::debug_span;

pub use compiled::Compiled;
pub use trial::Trial;

/// The back end.
#[derive(Clone)]
pub struct Cpu {
    /// The device.
    pub target: Target,
    /// Its instruction set.
    pub isa: Isa,
    /// What tuning found.
    pub choices: TuningChoices,
}

impl From<Isa> for Cpu {
    fn from(isa: Isa) -> Self {
        Self { target: isa.target(), isa, choices: TuningChoices::default() }
    }
}

/// A tuning choice for each fusion.
#[derive(Clone, Default)]
pub struct TuningChoices {
    /// By the id of the fusion's body.
    pub chosen: FxHashMap<ComputationId, TuningChoice>,
    /// For all the rest.
    pub others: TuningChoice,
}

impl TuningChoices {
    /// One choice for every fusion.
    pub fn everywhere(choice: TuningChoice) -> Self {
        Self { chosen: FxHashMap::default(), others: choice }
    }

    fn of(&self, body: ComputationId) -> TuningChoice {
        self.chosen.get(&body).copied().unwrap_or(self.others)
    }
}

impl Backend for Cpu {
    fn target(&self) -> Target {
        self.target
    }

    fn device_name(&self) -> Result<&'static str, Diagnostic> {
        if hlox_codegen::supports(self.isa) {
            return Ok(self.isa.name());
        }
        let error = Diagnostic::unsupported(format!("this CPU cannot run {}", self.isa.name()));
        Err(error.help(format!("its best is {}", hlox_codegen::best_isa().name())))
    }

    fn compile(&self, fused: &Module, request: &Request) -> Result<Box<dyn Loaded>, Diagnostic> {
        Ok(Box::new(self.build(fused, request)?))
    }

    fn print(
        &self,
        fused: &Module,
        request: &Request,
        listing: Listing,
    ) -> Result<String, Diagnostic> {
        let mut text = String::new();
        for (id, plan) in self.plans(fused, request) {
            text += &self.listing(fused, (&fused[id], &plan), request, listing)?;
        }
        Ok(text)
    }

    fn upload(&self, memory: Memory, _: &Shape, _: usize) -> Result<Memory, Diagnostic> {
        if let Memory::Host(_) = memory { Ok(memory) } else { memory.download().map(Memory::Host) }
    }
}

impl Cpu {
    /// [`Backend::compile`], for callers that run the program on the host's buffers.
    pub fn build(&self, fused: &Module, request: &Request) -> Result<Compiled, Diagnostic> {
        let link = |id: ComputationId, plan: &Plan, workers| {
            let lowered = lower::lower(fused, (&fused[id], plan), self, request)?;
            let code = self.generate(&lowered.functions, request)?;
            debug_span!("link").in_scope(|| Compiled::link(fused, lowered, &code, workers))
        };
        let plans = self.plans(fused, request);
        let workers = plans[1..].iter().map(|(id, plan)| Ok((*id, link(*id, plan, Vec::new())?)));
        link(plans[0].0, &plans[0].1, workers.collect::<Result<_, Diagnostic>>()?)
    }

    /// The plan of the entry, and then that of each `Each`, of which none holds another.
    fn plans<'m>(&self, fused: &'m Module, request: &Request) -> Vec<(ComputationId, Plan<'m>)> {
        let mut seen = FxHashSet::default();
        let workers = fused.ops().filter_map(|op| match *op {
            Op::Each { body, .. } if seen.insert(body) => {
                Some((body, plan_of(fused, body, &self.target)))
            }
            _ => None,
        });
        [(fused.entry_id(), plan(fused, request.donated, &self.target))]
            .into_iter()
            .chain(workers)
            .collect()
    }

    fn listing(
        &self,
        fused: &Module,
        (graph, plan): (&Computation, &Plan),
        request: &Request,
        listing: Listing,
    ) -> Result<String, Diagnostic> {
        if listing == Listing::Tiles {
            return kernels::tile_text(fused, plan, self);
        }
        let functions = lower::lower(fused, (graph, plan), self, request)?.functions;
        if listing == Listing::Kernels {
            return Ok(functions
                .iter()
                .fold(format!("{plan}\n"), |text, own| text + &format!("{own}\n")));
        }
        let text = |(Function { name, lanes, .. }, code): (&Function, Code)| {
            let (backend, lines) = (code.backend.name(), hlox_codegen::disassemble(&code));
            format!("{name}: ; {backend}, lanes={lanes}\n{lines}\n")
        };
        Ok(functions.iter().zip(self.generate(&functions, request)?).map(text).collect())
    }

    fn generate(&self, functions: &[Function], request: &Request) -> Result<Vec<Code>, Diagnostic> {
        let isa = self.isa;
        let microseconds = |function: &Function| match (isa, function.lanes) {
            (Isa::Portable, _) | (_, 1) => 100 + 3 * function.insts.len(),
            _ => function.insts.len() / 4,
        };
        jobs::build_all(request.jobs, functions, microseconds, |function| {
            let _inside = debug_span!("generate", kernel = function.name).entered();
            if cfg!(debug_assertions) {
                hlox_kernel::verify(function)?;
            }
            hlox_codegen::compile(function, isa)
        })
    }
}

//! Internal to hlox: the back end for NVIDIA GPUs, which needs only their driver.
//!
//! `split` divides a plan between the host and the card. A large fusion becomes a kernel over a
//! grid of blocks. Scalar code, and whole loops with small bodies, become *regions*: kernels of one
//! block. The host launches both, steers the loops that are left, and runs library routines.

#[expect(unsafe_code, reason = "calls the driver")]
mod driver;
#[expect(unsafe_code, reason = "passes arrays to routines by address")]
mod host;
mod kernels;
mod link;
mod modules;
#[cfg(test)]
mod planted;
mod queue;
mod region;
mod run;
mod split;
mod table;
mod trips;

use std::sync::Arc;

use hlox_backend::{Backend, DeviceMemory, Event, Layout, Listing, Loaded, Memory, Request};
use hlox_ir::{Diagnostic, Module, Order, Shape, Target};
use hlox_opt::plan::plan;
use hlox_runtime::Subnormals;

use self::driver::{Allocation, Card};
use self::kernels::Kernels;
use self::split::split;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// The back end.
#[derive(Clone, Copy)]
pub struct Cuda {
    /// What arithmetic on `f32` does with subnormal numbers.
    pub subnormals: Subnormals,
    /// The points that one block visits in about the time of a launch.
    pub launch_points: usize,
}

/// That of the first card, such as `9.0`.
pub fn compute_capability() -> Result<&'static str> {
    Ok(&Card::of(0)?.capability)
}

/// How many cards there are.
pub fn card_count() -> Result<usize> {
    Card::count()
}

impl From<Subnormals> for Cuda {
    fn from(subnormals: Subnormals) -> Self {
        Self { subnormals, launch_points: 1 << 14 }
    }
}

impl Backend for Cuda {
    fn target(&self) -> Target {
        Target::gpu()
    }

    fn device_name(&self) -> Result<&'static str> {
        Ok(&Card::of(0)?.name)
    }

    fn compile(&self, fused: &Module, request: &Request) -> Result<Box<dyn Loaded>> {
        let plan = plan(fused, request.donated, &self.target());
        let mut layout = Layout::new(fused.entry(), &plan);
        let split = split(fused, &plan, &mut layout, self.launch_points);
        let kernels = Kernels::build(fused, &plan, &split, request.jobs)?;
        let mut cards =
            request.devices.iter().map(|&id| Card::of(id)).collect::<Result<Vec<_>>>()?;
        cards.order_by_key(|card| card.ordinal);
        cards.dedup_by_key(|card| card.ordinal);
        let flushes = self.subnormals == Subnormals::Flush;
        let load = |card| Ok((card, modules::load(card, &kernels.list, flushes, request.jobs)?));
        let code = cards.into_iter().map(load).collect::<Result<_>>()?;
        let linker = link::Linker::new(fused, &plan, layout, &kernels, request.is_profiled);
        Ok(Box::new(linker.link(&split, code)?))
    }

    fn print(&self, fused: &Module, request: &Request, listing: Listing) -> Result<String> {
        let plan = plan(fused, request.donated, &self.target());
        let split = split(fused, &plan, &mut Layout::new(fused.entry(), &plan), self.launch_points);
        let kernels = Kernels::build(fused, &plan, &split, request.jobs)?;
        let each = kernels.list.iter();
        Ok(match listing {
            Listing::Tiles => {
                each.flat_map(|own| &own.programs).map(|own| format!("{own}\n")).collect()
            }
            Listing::Kernels => each
                .fold(format!("{plan}\n"), |text, own| text + &format!("{}\n", own.code.function)),
            Listing::Code => hlox_ptx::module(
                &Vec::from_iter(each.map(|own| &own.code)),
                self.subnormals == Subnormals::Flush,
            ),
        })
    }

    fn upload(&self, memory: Memory, shape: &Shape, device: usize) -> Result<Memory> {
        let card = Card::of(device)?;
        if matches!(&memory, Memory::Device(own, _) if Allocation::is_on(&**own, card)) {
            return Ok(memory);
        }
        let (buffer, bytes) = (memory.download()?, memory.bytes());
        let _inside = tracing::info_span!("to device", device, %shape, bytes).entered();
        let allocation = card.allocate(bytes, Some(shape))?;
        allocation.write(0, &buffer)?;
        // If its owner has pinned it, the driver reads it only when the copy's turn comes.
        if buffer.is_foreign() {
            card.synchronise()?;
        }
        Ok(Memory::Device(Arc::new(allocation), Event::default()))
    }
}

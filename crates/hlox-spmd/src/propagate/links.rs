//! The cells and the links of a module, with what the program states about them.

use hlox_ir::{
    AxisRule, ComputationId, Diagnostic, Dims, Manual, Module, Node, Op, Order, Role, Shape,
    Sharding, Signature,
};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Cell, Deferred, Kind, Link, Network, Region, Shardings};
use crate::Result;
use crate::digits::Devices;
use crate::rules::{alike, axis_rule};
use crate::split::Split;

impl<'a> Network<'a> {
    pub fn new(module: &'a Module, devices: &'a mut Devices) -> Self {
        let count = module.computations().len();
        let shardings = Shardings {
            cells: Vec::new(),
            by_value: vec![Vec::new(); count],
            regions: vec![Region::default(); count],
            results: Vec::new(),
        };
        Self {
            module,
            devices,
            shardings,
            links: Vec::new(),
            deferred: Vec::new(),
            wishes: Vec::new(),
            members: Vec::new(),
            even: Vec::new(),
        }
    }

    /// Adds the entry, and all that it runs.
    pub fn entry(&mut self, signature: &Signature, region: &Region) -> Result<()> {
        let (entry, mut cells) = (self.module.entry(), Vec::new());
        let values = entry.parameters().iter().chain(entry.results());
        for (port, &value) in signature.arrays().into_iter().flatten().zip(values) {
            let (shape, span) = (entry.shape(value), entry.node(value).span);
            let cell = self.add_cell(shape, region);
            if let Some(sharding) = port.sharding.as_ref().filter(|_| !region.is_local) {
                // The caller's shards have no padding, so an array that does not divide stays whole.
                let is_uneven =
                    sharding.cuts.len() == shape.rank() && sharding.shard_shape(shape).is_err();
                let whole =
                    Sharding { cuts: Vec::new(), open: Default::default(), ..sharding.clone() };
                self.state(cell, if is_uneven { &whole } else { sharding })
                    .map_err(|error| error.at(span))?;
            }
            cells.push(cell);
        }
        self.even.extend(&cells);
        self.shardings.results = cells.split_off(entry.parameters().len());
        let returned = self.computation(self.module.entry_id(), &cells, region)?;

        // These come first, as what the user asks for outweighs what follows from an op.
        let ops = std::mem::take(&mut self.links);
        for (returned, result) in returned.into_iter().zip(self.shardings.results.clone()) {
            self.add_edge(&[returned], result);
        }
        let mut members = std::mem::take(&mut self.members);
        members.order_by_key(|&(group, _)| group);
        for pair in members.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let [first, second] = [pair[0].1, pair[1].1];
            if self.shardings.cells[first].dims == self.shardings.cells[second].dims {
                self.add_edge(&[first], second);
            }
        }
        self.links.extend(ops);
        self.grant_wishes();
        Ok(())
    }

    /// Adds a computation, given the cells of its parameters, and gives those of its results.
    fn computation(
        &mut self,
        id: ComputationId,
        parameters: &[usize],
        region: &Region,
    ) -> Result<Vec<usize>> {
        let computation = &self.module[id];
        let (mut cells, uses) = (Vec::<usize>::new(), computation.use_counts());
        for node in computation.nodes() {
            if let Op::Parameter { number, .. } = node.op {
                cells.push(parameters[number]);
                continue;
            }
            let (operands, first) =
                (Vec::from_iter(node.operands.iter().map(|x| cells[x.index()])), cells.len());
            cells.extend(node.results.iter().map(|x| self.add_cell(computation.shape(x), region)));
            let kind = self.node(node, [&operands, &cells[first..]], region);
            if let Some(kind) = kind.map_err(|error| error.at(node.span))?
                && !region.is_sealed
            {
                let mut arrays = node.operands.iter().filter(|&&x| computation.shape(x).rank() > 0);
                self.links.push(Link {
                    cells: operands.iter().chain(&cells[first..]).copied().collect(),
                    operands: operands.len(),
                    rule: axis_rule(self.module, computation, node),
                    kind,
                    is_shared: arrays.any(|x| uses[x.index()] > 1),
                });
            }
            if node.op.involves_devices() && !region.is_local && !is_edge(&node.op) {
                cells[first..].iter().for_each(|&cell| self.shardings.cells[cell].depth = 1);
            }
        }
        let results = computation.results().iter().map(|x| cells[x.index()]).collect();
        self.shardings.by_value[id.index()] = cells;
        self.shardings.regions[id.index()] = region.clone();
        Ok(results)
    }

    /// Adds what a node states and what it runs. Gives the kind of its own link, if it has one.
    fn node(
        &mut self,
        node: &'a Node,
        [operands, results]: [&[usize]; 2],
        region: &Region,
    ) -> Result<Option<Kind>> {
        let mut sources = vec![Vec::new(); results.len()];
        let mut flows = |cells: &[usize]| {
            sources.iter_mut().zip(cells).for_each(|(own, &cell)| own.push(cell));
        };
        match &node.op {
            Op::ShardingGroup(group) => self.members.push((*group, operands[0])),
            Op::Barrier => flows(operands),
            Op::While { condition, body } => {
                results.iter().for_each(|&cell| self.shardings.cells[cell].is_taken = true);
                self.computation(*condition, results, region)?;
                flows(operands);
                flows(&self.computation(*body, results, region)?);
            }
            Op::Conditional(branches) => {
                let mut rest = &operands[1..];
                for &branch in branches {
                    let own = rest.split_off(..self.module[branch].parameters().len());
                    flows(&self.computation(branch, own.unwrap_or_default(), region)?);
                }
            }
            Op::Manual(manual) => self.manual(manual, [operands, results], region)?,
            op => return self.plain_op(op, [operands, results], region).map(Some),
        }
        for (sources, &result) in sources.iter().zip(results).filter(|(own, _)| !own.is_empty()) {
            self.add_edge(sources, result);
        }
        Ok(None)
    }

    fn plain_op(
        &mut self,
        op: &'a Op,
        [operands, results]: [&[usize]; 2],
        region: &Region,
    ) -> Result<Kind> {
        for callee in op.callees() {
            if self.shardings.by_value[callee.index()].is_empty() {
                let inner = match op {
                    Op::CustomPartitioning(_) => region.clone(),
                    _ => Region { is_local: true, is_sealed: true, ..region.clone() },
                };
                let shapes = self.module[callee].parameter_shapes();
                let parameters = Vec::from_iter(shapes.map(|x| self.add_cell(x, &inner)));
                self.computation(callee, &parameters, &inner)?;
            }
        }
        Ok(match op {
            Op::Constrain(sharding) => {
                // One that cannot be met is only a hint.
                if !region.is_sealed && self.state(results[0], sharding).is_ok() {
                    self.wishes.push((operands[0], sharding));
                }
                Kind::Elementwise
            }
            Op::ToShard(sharding) => {
                let mut outside = self.shardings.cells[operands[0]].clone();
                outside.split = self.devices.split(sharding, outside.dims.len())?;
                outside.open = 0;
                self.shardings.cells.push(outside);
                self.add_edge(operands, self.shardings.cells.len() - 1);
                Kind::Entry
            }
            Op::ToGlobal(sharding) => {
                let cell = &mut self.shardings.cells[results[0]];
                cell.split = self.devices.split(sharding, cell.dims.len())?;
                Kind::Exit
            }
            _ if op.is_elementwise() => Kind::Elementwise,
            Op::Reshape(_) | Op::Transpose(_) => Kind::View,
            Op::DynamicSlice(_) | Op::DynamicUpdateSlice => Kind::Window,
            Op::Broadcast { .. } => Kind::Broadcast,
            _ => Kind::Other,
        })
    }

    fn manual(
        &mut self,
        Manual { body, axes, inputs, outputs }: &'a Manual,
        [operands, results]: [&[usize]; 2],
        outer: &Region,
    ) -> Result<()> {
        let mut region = Region { is_local: true, ..outer.clone() };
        for sharding in inputs.iter().chain(outputs) {
            let digits = self.devices.named(&sharding.mesh, |name| axes.contains(name))?;
            let new = Vec::from_iter(digits.into_iter().filter(|x| !region.manual.contains(x)));
            region.manual.extend(new);
        }
        if !self.devices.are_independent(region.manual.iter().copied()) {
            return Err(Diagnostic::invalid("the meshes of manual regions differ"));
        }
        region.is_sealed |= self.devices.count(&region.manual) == self.devices.grid.partitions;

        let inside = |network: &mut Self, sharding: &Sharding, shape: &Shape| {
            let names = sharding.mesh.axes.iter().map(|axis| axis.0.clone());
            let free = Vec::from_iter(names.filter(|name| !axes.contains(name)));
            let cell = network.add_cell(shape, &region);
            network.even.push(cell);
            if !region.is_sealed {
                network.state(cell, &sharding.along(&free))?;
            }
            Ok(cell)
        };
        let (computation, mut parameters) = (&self.module[*body], Vec::new());
        for ((sharding, shape), &operand) in
            inputs.iter().zip(computation.parameter_shapes()).zip(operands)
        {
            let cell = inside(self, sharding, shape)?;
            self.add_crossing(operand, cell, &sharding.along(axes))?;
            self.wishes.extend((!outer.is_sealed).then_some((operand, sharding)));
            parameters.push(cell);
        }
        let returned = self.computation(*body, &parameters, &region)?;
        for ((sharding, returned), &result) in outputs.iter().zip(returned).zip(results) {
            self.state(result, sharding)?;
            self.add_crossing(result, returned, &sharding.along(axes))?;
        }
        Ok(())
    }

    /// Links a global array to its shard in a manual region. Each of its axes has two factors: the
    /// tile, which the manual axes cut, and the place in it.
    fn add_crossing(&mut self, global: usize, shard: usize, manual: &Sharding) -> Result<()> {
        let dims = self.shardings.cells[shard].dims.clone();
        let split = Split { terms: None, ..self.devices.split(manual, dims.len())? };
        let mut rule = AxisRule::new([dims.len(); 3]);
        for (axis, (digits, &size)) in split.axes.iter().zip(&dims).enumerate() {
            rule.add(self.devices.count(digits), Role::Free, [(0, axis), (1, axis)]);
            rule.add(size, Role::Free, [(0, axis), (2, axis)]);
        }
        let barred = Default::default();
        self.shardings.cells.push(Cell { split, dims, open: 0, barred, is_taken: true, depth: 0 });
        let cells = smallvec![global, self.shardings.cells.len() - 1, shard];
        self.links.push(Link { cells, operands: 2, rule, kind: Kind::View, is_shared: false });
        Ok(())
    }

    fn add_cell(&mut self, shape: &Shape, region: &Region) -> usize {
        self.shardings.cells.push(Cell {
            split: Split::whole(shape.rank()),
            dims: Dims::from(shape.dims()),
            open: if region.is_sealed || shape.count() == 0 { 0 } else { u32::MAX },
            barred: region.manual.clone(),
            is_taken: false,
            depth: 0,
        });
        self.shardings.cells.len() - 1
    }

    fn add_edge(&mut self, sources: &[usize], target: usize) {
        self.links.push(Link {
            cells: sources.iter().copied().chain([target]).collect(),
            operands: sources.len(),
            rule: alike(&self.shardings.cells[target].dims, sources.len() + 1),
            kind: Kind::Edge,
            is_shared: false,
        });
    }

    /// Gives a cell a sharding that the program states.
    fn state(&mut self, number: usize, sharding: &Sharding) -> Result<()> {
        let cell = &mut self.shardings.cells[number];
        let split = self.devices.split(sharding, cell.dims.len())?;
        let replicated = self.devices.digits(&sharding.mesh, &sharding.replicated)?;
        if !self.devices.are_independent(split.digits().chain(cell.barred.iter().copied())) {
            return Err(Diagnostic::invalid("a sharding names an axis that is manual"));
        }
        let open = sharding.open.iter().filter(|&&axis| axis < cell.dims.len());
        cell.open &= open.fold(0, |bits, axis| bits | 1 << axis);
        cell.barred.extend(replicated);
        (cell.split, cell.is_taken) = (split, true);
        for (axis, &round) in sharding.priorities.iter().enumerate().take(cell.dims.len()) {
            if round > 0 {
                let (digits, is_open) =
                    (std::mem::take(&mut cell.split.axes[axis]), cell.open >> axis & 1 == 1);
                cell.barred.extend_from_slice(&digits);
                cell.open &= !(1 << axis);
                self.deferred.push(Deferred { round, cell: number, axis, digits, is_open });
            }
        }
        Ok(())
    }

    /// An array is made in the sharding that it is wished in, if that is closed and the only one.
    fn grant_wishes(&mut self) {
        let (wishes, mut agreed) = (std::mem::take(&mut self.wishes), FxHashMap::default());
        for &(cell, sharding) in &wishes {
            let first = agreed.entry(cell).or_insert(Some(sharding));
            first.take_if(|first| *first != sharding);
        }
        for (cell, sharding) in wishes {
            if agreed[&cell].is_some()
                && sharding.open.is_empty()
                && !self.shardings.cells[cell].is_taken
            {
                _ = self.state(cell, sharding);
            }
        }
    }
}

fn is_edge(op: &Op) -> bool {
    matches!(op, Op::Manual(_) | Op::ToShard(_) | Op::ToGlobal(_))
}

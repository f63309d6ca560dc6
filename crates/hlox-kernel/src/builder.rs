//! The one way to make a function. As it goes it folds, expands what the code generator lacks,
//! merges equal values and hoists invariant ones.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::BinaryOp::{DivS, DivU, RemS, RemU};
use crate::fold::fold;
use crate::legalise;
use crate::ranges::Range;
use crate::{
    Access, Address, BinaryOp, Callee, CompareOp, ConvertOp, Function, GpuInst, Inst, Isa, Scalar,
    Storage, Type, UnaryOp, Value,
};

/// The type given to instructions that have no value.
const NO_VALUE: Type = Type::scalar(Scalar::Bool);

/// The longest scalar loop that keeps its lanes, and so its code generator. Past this, the better
/// register allocator of the portable one repays its time.
const MAX_TIGHT_LOOP: usize = 80;

/// An open loop or side of a branch, or the function itself.
#[derive(Default)]
struct Scope {
    /// Its instructions so far. Those of an open inner scope follow when that closes.
    order: Vec<Value>,
    /// Tells this scope from earlier ones at the same depth.
    id: u32,
    kind: ScopeKind,
    /// What is known of carried values until the scope closes.
    assumed: Vec<(Value, Range)>,
}

/// What may be hoisted out of a scope.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum ScopeKind {
    /// Anything.
    #[default]
    Loop,
    /// What cannot fault. The scope is a branch that is nearly always taken.
    Guard,
    /// Nothing.
    Branch,
}

/// Where an instruction stands: the depth and id of its scope.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: u32,
    scope: u32,
}

/// A function under construction.
///
/// A value without effects is computed once, in the outermost loop that has its operands. Loads
/// count as such up to the latest [`Builder::fence`]. Where a lanewise instruction gets both
/// scalars and vectors, the scalars are splatted.
pub struct Builder {
    /// `None` on a GPU.
    isa: Option<Isa>,
    function: Function,
    places: Vec<Place>,
    scopes: Vec<Scope>,
    scope_count: u32,
    /// Values without effects. A load is keyed by the number of its fence too.
    known: FxHashMap<(Inst, Type, u32), Value>,
    fence_count: u32,
    fence_depth: usize,
}

impl Builder {
    /// An empty function with this many parameters. See [`Function::lanes`].
    pub fn new(name: impl Into<String>, isa: Isa, lanes: usize, parameters: u8) -> Self {
        Self::on(Some(isa), name.into(), lanes, parameters)
    }

    /// The same for the threads of a GPU.
    pub fn for_gpu(name: impl Into<String>, lanes: usize, parameters: u8) -> Self {
        Self::on(None, name.into(), lanes, parameters)
    }

    fn on(isa: Option<Isa>, name: String, lanes: usize, parameters: u8) -> Self {
        let mut builder = Self {
            isa,
            function: Function { name, lanes, insts: Vec::new(), stack_bytes: 0 },
            places: Vec::new(),
            scopes: vec![Scope::default()],
            scope_count: 1,
            known: FxHashMap::default(),
            fence_count: 1,
            fence_depth: 0,
        };
        for number in 0..parameters {
            builder.effect(Inst::Parameter(number), Type::scalar(Scalar::I64));
        }
        builder
    }

    /// The instruction set that the function is built for, unless that is a GPU.
    pub fn isa(&self) -> Option<Isa> {
        self.isa
    }

    /// The lanes of every vector.
    pub fn lanes(&self) -> usize {
        self.function.lanes
    }

    /// The number of instructions so far.
    pub fn size(&self) -> usize {
        self.function.insts.len()
    }

    /// The argument of this number.
    pub fn parameter(&self, number: u8) -> Value {
        Value(number.into())
    }

    /// The instruction that defines a value.
    pub fn inst(&self, value: Value) -> &Inst {
        &self.function.insts[value.index()].0
    }

    /// A value's type.
    pub fn type_of(&self, value: Value) -> Type {
        self.function.insts[value.index()].1
    }

    /// The bits in every lane of a value, if it is such a constant.
    pub fn constant_bits(&self, value: Value) -> Option<u64> {
        match *self.inst(value) {
            Inst::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// These bits in every lane, cut to the type's width.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.pure(Inst::Constant(bits & ty.scalar.all_ones()), ty)
    }

    /// An integer or boolean scalar.
    pub fn integer(&mut self, scalar: Scalar, value: i64) -> Value {
        self.constant(Type::scalar(scalar), value as u64)
    }

    /// A float scalar.
    pub fn float(&mut self, scalar: Scalar, value: f64) -> Value {
        let bits =
            if scalar == Scalar::F32 { (value as f32).to_bits().into() } else { value.to_bits() };
        self.constant(Type::scalar(scalar), bits)
    }

    /// A constant vector with the bits of each lane given by its number.
    pub fn lane_constants(&mut self, scalar: Scalar, bits: impl Fn(usize) -> u64) -> Value {
        let lanes = (0..self.lanes()).map(|lane| bits(lane) & scalar.all_ones()).collect();
        self.pure(Inst::Lanes(lanes), Type::vector(scalar))
    }

    /// The address of new space on the stack, aligned to 64 bytes.
    pub fn stack(&mut self, bytes: usize) -> Value {
        let offset = self.function.stack_bytes;
        self.function.stack_bytes += bytes.next_multiple_of(64) as u32;
        self.pure(Inst::Stack(offset), Type::scalar(Scalar::I64))
    }

    /// See [`UnaryOp`].
    pub fn unary(&mut self, op: UnaryOp, x: Value) -> Value {
        self.compute(Inst::Unary(op, x), self.type_of(x))
    }

    /// See [`BinaryOp`].
    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        let [x, y] = self.align([x, y]);
        self.compute(Inst::Binary(op, x, y), self.type_of(x))
    }

    /// `op(x, y)`, where `y` is a constant of `x`'s type with these bits.
    pub fn with_bits(&mut self, op: BinaryOp, x: Value, bits: u64) -> Value {
        let y = self.constant(self.type_of(x), bits);
        self.binary(op, x, y)
    }

    /// `x * y + z`, rounded once.
    pub fn fma(&mut self, x: Value, y: Value, z: Value) -> Value {
        let [x, y, z] = self.align([x, y, z]);
        self.compute(Inst::Fma(x, y, z), self.type_of(x))
    }

    /// See [`Inst::Narrow`].
    pub fn narrow(&mut self, op: BinaryOp, bits: u8, x: Value, y: Value) -> Value {
        let [x, y] = [x, y].map(|operand| self.splat(operand));
        self.pure(Inst::Narrow(op, bits, x, y), self.type_of(x))
    }

    /// See [`Inst::Lookup`].
    pub fn lookup(&mut self, table: Value, code: Value) -> Value {
        self.pure(Inst::Lookup(table, code), self.type_of(table))
    }

    /// See [`Inst::GroupFma`].
    pub fn group_fma(&mut self, operands: [Value; 3], steps: u8) -> Value {
        let [x, y, z] = self.align(operands);
        self.compute(Inst::GroupFma(x, y, z, steps), self.type_of(x))
    }

    /// See [`CompareOp`].
    pub fn compare(&mut self, op: CompareOp, x: Value, y: Value) -> Value {
        let [x, y] = self.align([x, y]);
        self.compute(Inst::Compare(op, x, y), self.type_of(x).with(Scalar::Bool))
    }

    /// `if condition { x } else { y }` in each lane.
    pub fn select(&mut self, condition: Value, x: Value, y: Value) -> Value {
        let [condition, x, y] = self.align([condition, x, y]);
        self.compute(Inst::Select(condition, x, y), self.type_of(x))
    }

    /// See [`ConvertOp`].
    pub fn convert(&mut self, op: ConvertOp, x: Value, to: Scalar) -> Value {
        self.compute(Inst::Convert(op, x), self.type_of(x).with(to))
    }

    /// A scalar in every lane. A vector stays as it is.
    pub fn splat(&mut self, x: Value) -> Value {
        let ty = self.type_of(x);
        match self.constant_bits(x) {
            _ if ty.vector => x,
            Some(bits) => self.constant(Type::vector(ty.scalar), bits),
            None => self.compute(Inst::Splat(x), Type::vector(ty.scalar)),
        }
    }

    /// One lane of a vector of numbers.
    pub fn extract(&mut self, x: Value, lane: usize) -> Value {
        self.compute(Inst::Extract(x, lane as u8), Type::scalar(self.type_of(x).scalar))
    }

    /// A vector of numbers with one lane replaced.
    pub fn insert(&mut self, vector: Value, lane: usize, x: Value) -> Value {
        self.compute(Inst::Insert(vector, lane as u8, x), self.type_of(vector))
    }

    /// The vector whose lane `i` is lane `source(i)` of `x` and `y` laid end to end.
    pub fn shuffle(&mut self, x: Value, y: Value, source: impl Fn(usize) -> usize) -> Value {
        let pattern = (0..self.lanes()).map(|lane| source(lane) as u8).collect();
        self.compute(Inst::Shuffle(x, y, pattern), self.type_of(x))
    }

    /// Whether any lane of a boolean is true.
    pub fn any(&mut self, x: Value) -> Value {
        if self.type_of(x).vector {
            self.compute(Inst::Any(x), Type::scalar(Scalar::Bool))
        } else {
            x
        }
    }

    /// Reads one element.
    pub fn load(&mut self, address: crate::Address, storage: Storage) -> Value {
        self.compute(
            Inst::Load(Access { address, storage, lanes: 1 }),
            Type::scalar(storage.scalar()),
        )
    }

    /// Reads an `I64` that nothing changes while the function runs, so that no fence holds it.
    pub fn load_fixed(&mut self, address: crate::Address) -> Value {
        self.reading_fixed(|b| b.load(address, Storage::I64))
    }

    /// Lets `read` load from memory that nothing changes while the function runs, past any fence.
    pub fn reading_fixed<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let fence = (std::mem::take(&mut self.fence_count), std::mem::take(&mut self.fence_depth));
        let value = read(self);
        (self.fence_count, self.fence_depth) = fence;
        value
    }

    /// Reads consecutive elements into a vector.
    pub fn load_vector(&mut self, access: Access) -> Value {
        self.compute(Inst::Load(access), Type::vector(access.storage.scalar()))
    }

    /// See [`Inst::Gather`].
    pub fn gather(&mut self, access: Access, indices: Value) -> Value {
        self.compute(Inst::Gather(access, indices), Type::vector(access.storage.scalar()))
    }

    /// See [`Inst::Store`]. Later loads are sure to see it only after a [`Builder::fence`].
    pub fn store(&mut self, access: Access, x: Value) {
        let inst = Inst::Store(access, x);
        if legalise::is_native(self, &inst, NO_VALUE) {
            self.effect(inst, NO_VALUE);
        } else {
            legalise::store_each_lane(self, access, x);
        }
    }

    /// See [`Inst::Prefetch`].
    pub fn prefetch(&mut self, address: Address) {
        self.effect(Inst::Prefetch(address), NO_VALUE);
    }

    /// Calls a function. Later loads are sure to see its writes only after a [`Builder::fence`].
    pub fn call(&mut self, callee: Callee, arguments: &[Value]) -> Value {
        self.effect(Inst::Call(callee, arguments.into()), Type::scalar(Scalar::I64))
    }

    /// See [`GpuInst`]. A barrier is also a [fence](Builder::fence).
    pub fn gpu(&mut self, inst: GpuInst) -> Value {
        match inst {
            GpuInst::Thread | GpuInst::Block => {
                self.pure(Inst::Gpu(inst), Type::scalar(Scalar::I64))
            }
            GpuInst::FromThread(x, _) | GpuInst::Mma(_, [_, _, x]) => {
                self.effect(Inst::Gpu(inst), self.type_of(x))
            }
            GpuInst::Fragment(..) => self.effect(Inst::Gpu(inst), Type::vector(Scalar::I32)),
            GpuInst::IsFlagSet(_) => self.effect(Inst::Gpu(inst), Type::scalar(Scalar::Bool)),
            GpuInst::Barrier | GpuInst::InAnyThread(_) => {
                self.fence();
                self.effect(Inst::Gpu(inst), Type::scalar(Scalar::Bool))
            }
        }
    }

    /// Closes a branch that has no values, and nothing on its false side.
    pub fn end_then(&mut self) {
        self.begin_else(&[]);
        self.end_if(&[]);
    }

    /// Returns a status at once unless it is zero.
    pub fn return_if_failed(&mut self, status: Value) {
        self.effect(Inst::ReturnIfFailed(status), NO_VALUE);
    }

    /// Keeps later loads from moving above this point, or being merged with earlier ones. A loop
    /// that reads what its earlier trips wrote needs one at its start.
    pub fn fence(&mut self) {
        self.fence_count += 1;
        self.fence_depth = self.scopes.len() - 1;
    }

    /// Opens a loop, and returns the values that it carries. These are what remains usable after
    /// it. Call [`Builder::exit_unless`] once, then [`Builder::repeat`].
    pub fn begin_loop(&mut self, initial: &[Value]) -> Vec<Value> {
        self.open(ScopeKind::Loop);
        self.effect(Inst::Loop, NO_VALUE);
        initial
            .iter()
            .map(|&value| self.effect(Inst::Carried(value), self.type_of(value)))
            .collect()
    }

    /// Leaves the innermost loop unless `condition` holds.
    pub fn exit_unless(&mut self, condition: Value) {
        self.effect(Inst::ExitUnless(condition), NO_VALUE);
    }

    /// Promises that an integer that the innermost loop carries is in a range, from here to its end.
    pub fn assume(&mut self, carried: Value, range: Range) {
        self.scopes.last_mut().expect("a scope is open").assumed.push((carried, range));
    }

    pub(crate) fn assumed(&self, carried: Value) -> Option<Range> {
        let assumed = &self.scopes[self.depth_of(carried)].assumed;
        assumed.iter().find(|&&(value, _)| value == carried).map(|&(_, range)| range)
    }

    /// Closes a loop with the next value of each that it carries, of the same types.
    pub fn repeat(&mut self, next: &[Value]) {
        self.effect(Inst::Repeat(next.into()), NO_VALUE);
        self.close();
    }

    /// Opens the true side of a branch.
    pub fn begin_if(&mut self, condition: Value) {
        self.open(ScopeKind::Branch);
        self.effect(Inst::If(condition), NO_VALUE);
    }

    /// The same for a branch that is nearly always taken, and only keeps accesses in bounds.
    pub fn begin_guard(&mut self, condition: Value) {
        self.open(ScopeKind::Guard);
        self.effect(Inst::If(condition), NO_VALUE);
    }

    /// Ends the true side with its values, and opens the false side.
    pub fn begin_else(&mut self, values: &[Value]) {
        self.effect(Inst::Else(values.into()), NO_VALUE);
        self.close();
        self.open(ScopeKind::Branch);
    }

    /// Ends the false side with values of the same types, and returns those of the side taken.
    pub fn end_if(&mut self, values: &[Value]) -> SmallVec<[Value; 2]> {
        self.effect(Inst::EndIf(values.into()), NO_VALUE);
        self.close();
        values.iter().map(|&value| self.effect(Inst::Merged, self.type_of(value))).collect()
    }

    /// The finished function, without the values that nothing reads.
    pub fn finish(mut self) -> Function {
        assert_eq!(self.scopes.len(), 1, "a loop or a branch is still open");
        let order = std::mem::take(&mut self.scopes[0].order);
        let mut insts = std::mem::take(&mut self.function.insts);
        let mut live = vec![false; insts.len()];
        for value in order.iter().rev() {
            let inst = &insts[value.index()].0;
            if live[value.index()] || !inst.is_removable() {
                live[value.index()] = true;
                inst.for_each_operand(|operand| live[operand.index()] = true);
            }
        }
        let mut renamed = vec![Value(0); insts.len()];
        self.function.insts.reserve(order.len());
        for value in order.into_iter().filter(|value| live[value.index()]) {
            let (mut inst, ty) =
                std::mem::replace(&mut insts[value.index()], (Inst::Loop, NO_VALUE));
            inst.map_operands(|operand| renamed[operand.index()]);
            renamed[value.index()] = Value(self.function.insts.len() as u32);
            self.function.insts.push((inst, ty));
        }
        let insts = &self.function.insts;
        let is_tight_loop = self.isa.is_some_and(|isa| isa != Isa::Portable)
            && insts.len() <= MAX_TIGHT_LOOP
            && insts.iter().any(|(inst, _)| *inst == Inst::Loop);
        if !is_tight_loop
            && insts.iter().all(|(inst, ty)| !ty.vector && self.is_portable(inst, *ty))
        {
            self.function.lanes = 1;
        }
        self.function
    }

    fn is_portable(&self, inst: &Inst, ty: Type) -> bool {
        legalise::is_native_on(Isa::Portable, self, inst, ty)
    }

    fn align<const N: usize>(&mut self, values: [Value; N]) -> [Value; N] {
        let any_vector = values.iter().any(|&value| self.type_of(value).vector);
        if any_vector { values.map(|value| self.splat(value)) } else { values }
    }

    /// Adds an instruction without effects, or something cheaper, or its expansion.
    fn compute(&mut self, inst: Inst, ty: Type) -> Value {
        match fold(self, &inst, ty) {
            Some(value) => value,
            None if legalise::is_native(self, &inst, ty) => self.pure(inst, ty),
            None => legalise::expand(self, &inst, ty),
        }
    }

    /// Adds an instruction without effects, exactly as it is given.
    pub(crate) fn pure(&mut self, inst: Inst, ty: Type) -> Value {
        match inst {
            Inst::Load(_) | Inst::Gather(..) => {
                self.place(inst, ty, self.fence_count, self.fence_depth)
            }
            _ => self.place(inst, ty, 0, 0),
        }
    }

    fn place(&mut self, inst: Inst, ty: Type, fence: u32, least_depth: usize) -> Value {
        let key = (inst, ty, fence);
        if let Some(&value) = self.known.get(&key) {
            let Place { depth, scope } = self.places[value.index()];
            if self.scopes.get(depth as usize).is_some_and(|open| open.id == scope) {
                return value;
            }
        }
        // Loads that no fence holds are of the function's own tables.
        let may_fault = fence > 0 || matches!(key.0, Inst::Binary(DivS | DivU | RemS | RemU, ..));
        let holds = if may_fault { ScopeKind::Guard } else { ScopeKind::Branch };
        let mut depth =
            least_depth.max(self.scopes.iter().rposition(|scope| scope.kind >= holds).unwrap_or(0));
        key.0.for_each_operand(|operand| depth = depth.max(self.depth_of(operand)));
        let value = self.push(key.0.clone(), ty, depth);
        self.known.insert(key, value);
        value
    }

    /// Whether a value stays the same while another changes, since an outer scope holds it.
    pub(crate) fn is_outside(&self, value: Value, other: Value) -> bool {
        self.depth_of(value) < self.depth_of(other)
    }

    /// The depth of the innermost open scope that holds a value, which may be a closed loop's.
    fn depth_of(&self, value: Value) -> usize {
        let Place { depth, scope } = self.places[value.index()];
        let deepest = (depth as usize).min(self.scopes.len() - 1);
        // Scopes that opened after the value's own cannot hold it.
        (0..=deepest).rev().find(|&depth| self.scopes[depth].id <= scope).unwrap_or(0)
    }

    /// Adds an instruction that stays where it is, exactly as it is given.
    pub(crate) fn effect(&mut self, inst: Inst, ty: Type) -> Value {
        self.push(inst, ty, self.scopes.len() - 1)
    }

    fn push(&mut self, inst: Inst, ty: Type, depth: usize) -> Value {
        let value = Value(self.function.insts.len() as u32);
        self.function.insts.push((inst, ty));
        self.places.push(Place { depth: depth as u32, scope: self.scopes[depth].id });
        self.scopes[depth].order.push(value);
        value
    }

    fn open(&mut self, kind: ScopeKind) {
        self.scopes.push(Scope { id: self.scope_count, kind, ..Scope::default() });
        self.scope_count += 1;
    }

    fn close(&mut self) {
        let closed = self.scopes.pop().expect("a scope is open");
        let depth = self.scopes.len() - 1;
        self.scopes[depth].order.extend(closed.order);
        if self.fence_depth > depth {
            self.fence();
        }
    }
}

impl AsMut<Self> for Builder {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

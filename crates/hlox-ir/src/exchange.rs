//! The one way in which devices hand arrays to each other. Every collective is made of it.

use crate::{
    Config, ConfigValue, CustomCall, Diagnostic, ElementType, Layout, Literal, Shape, Slot,
};

/// Each device gets one piece of the operands from each device on a list.
///
/// An operand's pieces lie along its first axis, and so do those of its result, in the list's
/// order. Zeros make up for a list that is shorter than the longest.
///
/// In a graph it is a custom call: passes must treat the two alike, and need know no more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exchange {
    /// Lists of devices, each without repeats.
    pub lists: Vec<Vec<usize>>,
    /// One for each device.
    pub routes: Vec<Route>,
    /// Whether each device instead gets the sum of its senders' whole operands, added in their
    /// order. Its piece is then its own position among them, and all of them share its list.
    pub sums: bool,
}

/// What one device gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The number of the list of its senders.
    pub list: usize,
    /// The piece that it takes from each.
    pub piece: usize,
}

impl Exchange {
    /// The start of the name of each call about devices. The rest is for people.
    pub const PREFIX: &str = "collective.";
    /// The call that gives the `s32` number of its device among the program's.
    pub const DEVICE_NUMBER: &str = "collective.device-number";
    /// The most devices that a program runs on.
    pub const MAX_DEVICES: usize = 4096;

    /// The types that can be summed.
    pub const SUMMED: [ElementType; 4] =
        [ElementType::F32, ElementType::F64, ElementType::S32, ElementType::S64];

    /// The call of [`Self::DEVICE_NUMBER`].
    pub fn device_number() -> CustomCall {
        call(Self::DEVICE_NUMBER.into(), Config::new(), &[], vec![Shape::scalar(ElementType::S32)])
    }

    /// The call that makes this exchange, which messages call `name`.
    pub fn to_call(&self, name: &str, operands: &[Shape]) -> CustomCall {
        let tables: [(_, Vec<usize>); 5] = [
            ("senders", self.lists.concat()),
            ("lengths", self.lists.iter().map(Vec::len).collect()),
            ("lists", self.routes.iter().map(|route| route.list).collect()),
            ("pieces", self.routes.iter().map(|route| route.piece).collect()),
            ("sums", vec![self.sums.into()]),
        ];
        let config = tables.map(|(key, numbers)| {
            let shape = Shape::new(ElementType::S32, &[numbers.len()]);
            let literal = Literal::from_bits(shape, numbers.into_iter().map(|n| n as u128));
            (key.to_owned(), ConfigValue::Numbers(literal))
        });
        call(format!("{}{name}", Self::PREFIX), config.into(), operands, self.results(operands))
    }

    /// The exchange that a call makes. Text can hold any call, so all of it is checked.
    pub fn from_call(call: &CustomCall, operands: &[Shape]) -> Result<Self, Diagnostic> {
        let exchange = Self::read(&call.config).filter(|exchange| {
            exchange.fits(operands) && exchange.results(operands) == call.result_shapes
        });
        let exchange = exchange.filter(|_| call.aliases.is_empty());
        exchange.ok_or_else(|| Diagnostic::invalid(format!("`{}` is malformed", call.target)))
    }

    /// The number of pieces in each result.
    pub fn longest_list(&self) -> usize {
        self.lists.iter().map(Vec::len).max().unwrap_or(0).max(1)
    }

    fn read(config: &Config) -> Option<Self> {
        let table = |key: &str| -> Option<Vec<usize>> {
            let ConfigValue::Numbers(numbers) = config.get(key)? else { return None };
            (0..numbers.shape().count()).map(|at| numbers.integer_at(at)?.try_into().ok()).collect()
        };
        let senders = table("senders")?;
        let mut rest = &senders[..];
        let lists = table("lengths")?.into_iter().map(|n| rest.split_off(..n).map(Vec::from));
        let routes = table("lists")?.into_iter().zip(table("pieces")?);
        Some(Self {
            lists: lists.collect::<Option<_>>()?,
            routes: routes.map(|(list, piece)| Route { list, piece }).collect(),
            sums: table("sums")? == [1],
        })
    }

    fn fits(&self, operands: &[Shape]) -> bool {
        let pieces = operands.iter().map(|shape| shape.dims().first().copied().unwrap_or(0)).min();
        let is_list = |list: &Vec<usize>| {
            let mut sorted = list.clone();
            sorted.sort_unstable();
            sorted.push(self.routes.len());
            sorted.is_sorted_by(|earlier, later| earlier < later)
        };
        let is_route = |(device, route): (usize, &Route)| match self.lists.get(route.list) {
            Some(list) if self.sums => list.get(route.piece) == Some(&device),
            list => list.is_some() && Some(route.piece) < pieces,
        };
        let can_sum = operands.iter().all(|shape| Self::SUMMED.contains(&shape.element()))
            && self.lists.iter().map(Vec::len).sum::<usize>() == self.routes.len();
        !self.routes.is_empty()
            && self.lists.iter().all(is_list)
            && self.routes.iter().enumerate().all(is_route)
            && (can_sum || !self.sums)
    }

    fn results(&self, operands: &[Shape]) -> Vec<Shape> {
        if self.sums {
            return operands.into();
        }
        let result =
            |x: &Shape| Shape::new(x.element(), &[&[self.longest_list()], &x.dims()[1..]].concat());
        operands.iter().map(result).collect()
    }
}

fn call(target: String, config: Config, operands: &[Shape], results: Vec<Shape>) -> CustomCall {
    let slots = |shapes: &[Shape]| {
        shapes.iter().map(|shape| Slot::Array(Layout::row_major(shape.rank()))).collect()
    };
    CustomCall {
        target,
        config,
        operand_slots: slots(operands),
        result_slots: slots(&results),
        result_shapes: results,
        ..CustomCall::default()
    }
}

//! Profiles as tables: where the time went, and where the memory.

mod limits;

use std::fmt::Write;

use hlox_backend::profile::Row;
use hlox_formats::Place;
use hlox_ir::{Diagnostic, Order};
use hlox_opt::plan;
use hlox_runtime::in_units;

use self::limits::Limits;
use crate::{Error, Executable, Settings};

/// The rows that are shown. The others are summed into one.
const MAX_ROWS: usize = 25;

/// The kernels of some profiled programs over all their runs so far, the slowest first, and then
/// the largest buffers of the program that has the largest.
pub fn profile(programs: &[&Executable], settings: &Settings) -> String {
    let mut rows = Vec::new();
    for (number, program) in programs.iter().enumerate() {
        rows.extend(program.loaded.profile().into_iter().flatten().map(|row| (number, row)));
    }
    rows.order_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
    let seconds = |rows: &[(usize, Row)]| rows.iter().map(|own| own.1.seconds).sum::<f64>();
    let time = |part: f64| {
        [format!("{:.1}%", 100.0 * part / seconds(&rows)), format!("{:.3}", part * 1e3)]
    };
    let (shown, rest) = rows.split_at(rows.len().min(MAX_ROWS));

    let mut places = vec![Place::default(); shown.len()];
    for (number, program) in programs.iter().enumerate() {
        let own = shown.iter().enumerate().filter(|(_, own)| own.0 == number);
        let (indices, spans): (Vec<_>, Vec<_>) =
            own.map(|(at, own)| (at, own.1.origin.span)).unzip();
        let found = hlox_formats::places(program.source(), &spans);
        indices.into_iter().zip(found).for_each(|(at, place)| places[at] = place);
    }
    let titles = "share,ms,calls,GB/s,GFLOP/s,of limit,kernel,shapes,name stack,source";
    let mut table = vec![titles.split(',').map(String::from).collect()];
    for ((number, Row { origin, calls, seconds }), place) in shown.iter().zip(places) {
        let limits = Limits::of(settings, programs[*number].team.devices.local().count());
        let rate = |amount: f64| amount * *calls as f64 / seconds;
        let rates = origin.work.map(|work| [work.bytes, work.flops].map(rate));
        let share = origin.work.zip(rates).and_then(|(work, [bytes, flops])| {
            let of_bytes = bytes / limits.as_ref()?.bytes_per_second(work.bytes)?;
            let of_flops = flops / limits.as_ref()?.flops_per_second(origin.is_double)?;
            let (share, unit) =
                if of_flops > of_bytes { (of_flops, "flops") } else { (of_bytes, "bytes") };
            Some(format!("{:.0}% {unit}", 100.0 * share))
        });
        let rates = [0, 1].map(|at| rates.map(|own| format!("{:.1}", own[at].abs() / 1e9)));
        let named = [&origin.name, &origin.shapes]
            .map(|own| Some(own.clone()).filter(|own| !own.is_empty()));
        let cells =
            rates.into_iter().chain([share]).chain(named).chain([place.name_stack, place.line]);
        table.push(
            time(*seconds)
                .into_iter()
                .chain([calls.to_string()])
                .chain(cells.map(or_dash))
                .collect(),
        );
    }
    if !rest.is_empty() {
        let [share, time] = time(seconds(rest));
        let blanks = std::iter::repeat_n(String::new(), 4);
        table.push(
            [share, time]
                .into_iter()
                .chain(blanks)
                .chain([format!("{} more", rest.len())])
                .collect(),
        );
    }
    let held = |own: &&&Executable| own.summary().largest.first().map(|buffer| buffer.bytes);
    let memory = programs.iter().max_by_key(held).and_then(|program| program.largest_buffers());
    [aligned(&table, 6)].into_iter().chain(memory).collect::<Vec<_>>().join("\n\n")
}

impl Executable {
    /// Adds the largest buffers to an error for lack of memory. Any other stays as it is.
    pub fn explain(&self, mut error: Diagnostic) -> Error {
        if error.message.starts_with("out of memory") && error.help.is_none() {
            error.help = self.largest_buffers();
        }
        Error::new(error, Some(self.source()))
    }

    fn largest_buffers(&self) -> Option<String> {
        let largest = Some(&self.summary().largest).filter(|all| !all.is_empty())?;
        let places = hlox_formats::places(
            self.source(),
            &Vec::from_iter(largest.iter().map(|own| own.span)),
        );
        let mut table =
            vec!["size,buffer,shape,name stack,source".split(',').map(String::from).collect()];
        for (held, place) in largest.iter().zip(places) {
            let role = match held.place {
                plan::Place::Argument(number) => format!("arg{number}"),
                plan::Place::Result(number) => format!("out{number}"),
                plan::Place::Constant(_) => "constant".into(),
                plan::Place::Arena(_) => "temporary".into(),
            };
            let cells =
                [held.shape.as_ref().map(ToString::to_string), place.name_stack, place.line];
            table
                .push([in_units(held.bytes), role].into_iter().chain(cells.map(or_dash)).collect());
        }
        let (name, temporaries) = (self.name(), in_units(self.temp_bytes()));
        let title = format!(
            "the largest buffers of `{name}` at its peak, with {temporaries} of temporaries"
        );
        Some(format!("{title}:\n{}", aligned(&table, 1)))
    }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or("-".into())
}

/// The first columns hold numbers, and are aligned to the right.
fn aligned(table: &[Vec<String>], numbers: usize) -> String {
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let width = table.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
            let width = width.unwrap_or(0);
            _ = if column < numbers {
                write!(line, "{cell:>width$}  ")
            } else {
                write!(line, "{cell:width$}  ")
            };
        }
        line.trim_end().to_owned()
    };
    table.iter().map(line).collect::<Vec<_>>().join("\n")
}

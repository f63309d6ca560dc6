//! Traces as an `XSpace`, the message that JAX's profiler collects.

use hlox_ir::Order;
use hlox_watch::{Field, Record, Trace};

use crate::proto::Message;

/// Viewers show only planes with one of a few prefixes.
const PLANE: &str = "/device:CUSTOM:hlox";

/// One plane, with a line for each thread.
pub(crate) fn encode(trace: &Trace) -> Vec<u8> {
    let (mut titles, mut keys) = (Names::default(), Names::default());
    let origin = trace.records.iter().map(|record| record.start).min().unwrap_or_default();
    let mut event = |record: &Record| {
        let stat = |(key, value): &(&str, Field)| {
            let stat = Message::default().number(1, keys.id(key));
            match value {
                Field::Number(number) => stat.number(3, *number),
                Field::Text(text) => stat.bytes(5, text),
            }
        };
        let [offset, duration] =
            [record.start - origin, record.duration].map(|t| t.as_nanos() as u64 * 1000);
        let event = Message::default().number(1, titles.id(&record.title()));
        event.number(2, offset).number(3, duration).messages(4, record.fields.iter().map(stat))
    };
    let mut plane = Message::default().bytes(2, PLANE);
    let mut records: Vec<_> = trace.records.iter().collect();
    records.order_by_key(|record| (record.thread, record.start));
    for records in records.chunk_by(|a, b| a.thread == b.thread) {
        let thread = records[0].thread;
        let line = Message::default().number(1, thread as u64 + 1).bytes(2, &trace.threads[thread]);
        let line = line.number(3, origin.as_nanos() as u64);
        plane = plane.messages(3, [line.messages(4, records.iter().map(|record| event(record)))]);
    }
    Message::default()
        .messages(1, [plane.messages(4, titles.entries()).messages(5, keys.entries())])
        .0
}

/// A plane names each kind of event or of field once, and then refers to it by a number.
#[derive(Default)]
struct Names(std::collections::BTreeMap<String, u64>);

impl Names {
    fn id(&mut self, name: &str) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(name.into()).or_insert(next)
    }

    fn entries(self) -> impl Iterator<Item = Message> {
        self.0.into_iter().map(|(name, id)| {
            Message::default()
                .number(1, id)
                .messages(2, [Message::default().number(1, id).bytes(2, name)])
        })
    }
}

//! The settings, which come from the environment.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use hlox::{Isa, Options, Subnormals, Tuning, internal};
use hlox_ir::Exchange;
use hlox_runtime::ThreadPool;

use crate::error::{Error, Result};
use crate::trace::record_until_exit;

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

pub(crate) fn from_environment() -> Result<Options> {
    read(variable)
}

/// How many devices this process has. The client's own wish comes first.
pub(crate) fn devices(asked: Option<i64>) -> Result<usize> {
    let in_flags =
        || variable("XLA_FLAGS").and_then(|f| internal::devices_in_xla_flags(&f).map(String::from));
    let settings = [
        Setting::new("the number of devices", asked.map(|count| count.to_string())),
        Setting::new("HLOX_DEVICES", variable("HLOX_DEVICES")),
        Setting::new("the number of devices in XLA_FLAGS", in_flags()),
    ];
    let Some(setting) = settings.into_iter().find(|setting| setting.value.is_some()) else {
        return Ok(1);
    };
    let most = Exchange::MAX_DEVICES;
    let count = |text: &str| text.parse().ok().filter(|count| (1..=most).contains(count));
    Ok(setting.parse(&format!("a number from 1 to {most}"), count)?.unwrap_or(1))
}

/// Starts the trace, if it is asked for. Each of several processes has a file of its own.
pub(crate) fn start_tracing(options: &Options) -> Result<()> {
    let Some(path) = Setting::new("HLOX_TRACE", variable("HLOX_TRACE")).value else {
        return Ok(());
    };
    let path =
        internal::world(options).map_or(path.clone().into(), |world| world.file(path.as_ref()));
    record_until_exit(&path).map_err(|e| Error::from(e).within("HLOX_TRACE"))
}

/// Also starts the log, if it is asked for.
fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Options> {
    let setting = |name| Setting::new(name, variable(name));
    let count = |text: &str| text.parse::<NonZeroUsize>().ok();
    let most = ThreadPool::MAX_THREADS;

    let mut options = Options::default();
    options.threads = setting("HLOX_THREADS")
        .parse(&format!("a number from 1 to {most}"), |n| count(n).filter(|n| n.get() <= most))?;
    options.isa = setting("HLOX_ISA").choose(&[
        ("avx512", Isa::Avx512),
        ("avx2", Isa::Avx2),
        ("portable", Isa::Portable),
    ])?;
    options.subnormals = setting("HLOX_SUBNORMALS")
        .choose(&[("flush", Subnormals::Flush), ("keep", Subnormals::Keep)])?
        .unwrap_or_default();
    options.jobs = setting("HLOX_JOBS").parse("a number from 1 up", count)?;
    options.memory_per_job = setting("HLOX_MEMORY_PER_JOB").convert(internal::parse_size)?;
    options.alarm_after = setting("HLOX_ALARM_AFTER").convert(internal::parse_patience)?;
    options.collective_timeout =
        setting("HLOX_COLLECTIVE_TIMEOUT").convert(internal::parse_patience)?;
    options.dump = setting("HLOX_DUMP").value.map(PathBuf::from);
    options.tuning = setting("HLOX_TUNE")
        .choose(&[("0", Tuning::Off), ("1", Tuning::Short), ("2", Tuning::Long)])?
        .unwrap_or_default();
    options.cache =
        internal::cache_folder(setting("HLOX_CACHE").value.as_deref().map(AsRef::as_ref));
    if setting("HLOX_PROFILE").choose(&[("0", false), ("1", true)])? == Some(true) {
        internal::enable_profile(&mut options);
    }
    setting("HLOX_LOG").convert(hlox_watch::log_to_stderr)?;
    internal::isa(&options).map_err(|error| Error::from(error).within("HLOX_ISA"))?;
    Ok(options)
}

struct Setting {
    name: &'static str,
    value: Option<String>,
}

impl Setting {
    fn new(name: &'static str, value: Option<String>) -> Self {
        Self { name, value: value.filter(|value| !value.is_empty()) }
    }

    fn parse<T>(self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.convert(|value| parse(value).ok_or(expected))
    }

    /// An error of `convert` says what was expected.
    fn convert<'e, T>(
        self,
        convert: impl Fn(&str) -> std::result::Result<T, &'e str>,
    ) -> Result<Option<T>> {
        let Self { name, value: Some(value) } = self else { return Ok(None) };
        let refuse =
            |expected| Error::invalid(format!("{name} is `{value}`, but must be {expected}"));
        convert(&value).map(Some).map_err(refuse)
    }

    fn choose<T: Copy>(self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        self.parse(&format!("one of {}", words.join(", ")), |value| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)).map(|choice| choice.1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Options> {
        read(|asked| (asked == name).then(|| value.to_owned()))
    }

    #[test]
    fn each_variable_sets_its_option() {
        assert_eq!(with("HLOX_THREADS", "3").unwrap().threads, NonZeroUsize::new(3));
        assert_eq!(with("HLOX_THREADS", "").unwrap().threads, None);
        assert_eq!(with("HLOX_ISA", "Portable").unwrap().isa, Some(Isa::Portable));
        assert_eq!(with("HLOX_SUBNORMALS", "keep").unwrap().subnormals, Subnormals::Keep);
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, value) in [
            ("HLOX_THREADS", "0"),
            ("HLOX_THREADS", "1025"),
            ("HLOX_ISA", "neon"),
            ("HLOX_SUBNORMALS", "1"),
            ("HLOX_JOBS", "0"),
            ("HLOX_MEMORY_PER_JOB", "lots"),
            ("HLOX_ALARM_AFTER", "soon"),
            ("HLOX_COLLECTIVE_TIMEOUT", "-1"),
            ("HLOX_LOG", "loud"),
        ] {
            let error = with(name, value).unwrap_err();
            assert!(error.message().starts_with(&format!("{name} is `{value}`")), "{error:?}");
        }
    }
}

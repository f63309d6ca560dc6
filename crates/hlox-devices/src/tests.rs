use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use smallvec::smallvec;

use crate::*;

fn team(devices: usize) -> Team {
    let placements = Placement::all((0..devices).map(|number| (10 + number, 0)));
    Team {
        program: "f".into(),
        fingerprint: 0,
        placements,
        world: None,
        timeouts: Timeouts::default(),
        spares_caller: false,
    }
}

/// Sends some bytes to the next device, and gives those of the one before.
fn pass_on(device: Device, name: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let (count, mut got) = (device.team_size(), vec![0; bytes.len()]);
    let sent = Outgoing { to: (device.number + 1) % count, name, arrays: smallvec![bytes] };
    let room = Incoming {
        from: (device.number + count - 1) % count,
        name,
        arrays: smallvec![&mut got[..]],
    };
    device.exchange(name, &[sent], [room]).map(|()| got)
}

fn error_of(team: &Team, work: impl Fn(Device) -> Result<Vec<u8>> + Sync) -> String {
    team.run(vec![(); team.placements.len()], None, |device, ()| work(device))
        .unwrap_err()
        .to_string()
}

#[test]
fn transfers_keep_their_order() {
    let ring =
        |device: Device, own: u8| (0..1001).try_fold(vec![own], |x, _| pass_on(device, "ring", &x));
    assert_eq!(team(5).run(vec![0, 1, 2, 3, 4], None, ring).unwrap(), [[4], [0], [1], [2], [3]]);
}

#[test]
fn a_failure_stops_the_others_and_leaves_the_callers_flag_alone() {
    let cancel = AtomicBool::new(false);
    let outcome = team(3).run(vec![(); 3], Some(&cancel), |device, ()| match device.number {
        0 => pass_on(device, "ring", &[0]).map(drop),
        1 => Err(failure("it broke")),
        _ => {
            while !device.stop_flag().unwrap().load(Relaxed) {}
            Ok(())
        }
    });
    assert_eq!(outcome.unwrap_err().message, "device 11: it broke");
    assert!(!cancel.load(Relaxed));
}

#[test]
fn a_device_that_skips_or_mistakes_a_collective_is_named() {
    let skips = |device: Device| {
        if device.number == 0 { pass_on(device, "ring", &[0]) } else { Ok(vec![]) }
    };
    assert_eq!(
        error_of(&team(2), skips),
        "device 10: device 11 has ended without coming to this ring"
    );
    let other_size = |device: Device| pass_on(device, "ring", &vec![0; device.number]);
    assert!(error_of(&team(2), other_size).ends_with("is in another collective than this ring"));
}

#[test]
fn a_wait_times_out_and_says_who_is_missing() {
    let (mut team, over) = (team(2), Barrier::new(2));
    team.timeouts =
        Timeouts { alarm_after: Some(Duration::MAX), timeout: Some(Duration::from_millis(50)) };
    let message = error_of(&team, |device| {
        let outcome = if device.number == 0 { pass_on(device, "ring", &[0]) } else { Ok(vec![]) };
        over.wait();
        outcome
    });
    let expected = "timed out after 0.05 s of waiting for device 11 in ring of `f` on device 10";
    assert_eq!(message, format!("device 10: {expected}"));
}

#[test]
fn only_one_of_several_processes_needs_mpi() {
    let detect =
        |name: &str, value: &str| Launch::detect(|asked| (asked == name).then(|| value.into()));
    assert!(detect("PMI_SIZE", "2").is_some() && detect("PMIX_RANK", "0").is_some());
    assert!(detect("PMI_SIZE", "1").is_none() && detect("SLURM_STEP_NUM_TASKS", "8").is_none());
}

//! The scale of delay sensitivity, and its two estimators.

use laggard_model::{Nanos, Run};
use laggard_predict::{Observation, Sensitivity, SensitivityError, regress};

use crate::job::{MS, US};
use crate::prediction::{assert_near, lockstep, ping_pong, repeated, with_replay};

fn sensitivity(run: &Run) -> f64 {
    with_replay(run, Sensitivity::of).sensitivity
}

/// Two ranks that work for a millisecond and then exchange messages, which take so long.
fn exchanging(steps: usize, delay: Nanos) -> Observation {
    let run = repeated(2, steps, |job, _| {
        (0..2).for_each(|rank| _ = job.work(rank, "solve", MS));
        let sent = [job.send(0, 1), job.send(1, 0)];
        (0..2).for_each(|rank| job.receive(rank, 1 - rank, sent[rank] + delay));
    });
    with_replay(&run, Observation::of).unwrap()
}

#[test]
fn the_scale_does_not_depend_on_the_length_of_the_run() {
    for steps in [200, 2_000] {
        let stream = repeated(2, steps, |job, _| {
            job.work(0, "read", MS);
            job.message(0, 1);
        });
        assert_near(sensitivity(&ping_pong(steps)), 100.0, 1e-2);
        assert_near(sensitivity(&lockstep(2, steps)), 50.0, 1e-2);
        assert!(sensitivity(&stream) < 0.6);
    }
}

#[test]
fn the_regression_agrees_with_the_replay() {
    let result =
        regress(&[20, 3_000, 500, 9_000].map(|delay| exchanging(100, delay * US))).unwrap();
    assert_near(result.seconds_per_second_of_delay, 100.0, 1e-3);
    assert_near(result.sensitivity, 50.0, 1e-2);
    let fit = result.regression.unwrap();
    assert_near(fit.predicted_seconds_per_second_of_delay.unwrap(), 100.0, 1e-3);
    assert!(fit.correlation > 0.999);
}

#[test]
fn runs_that_cannot_tell_are_refused_with_the_reason() {
    use SensitivityError::*;
    let plain = |runs: &[(f64, f64)]| {
        regress(&runs.iter().map(|run| Observation::new(run.0, run.1)).collect::<Vec<_>>())
    };
    assert_eq!(plain(&[(1e-5, 1.0), (1e-3, 2.0)]), Err(TooFewRuns(2)));
    assert!(matches!(plain(&[(1e-5, 1.0), (1.1e-5, 1.1), (1.2e-5, 1.2)]), Err(TooLittleSpan(_))));
    assert!(matches!(plain(&[(1e-5, 1.0), (2e-5, 1.1), (3e-5, 0.98)]), Err(TooLittleSpan(_))));
    // A job that does not feel a wide span of delays is not refused.
    assert!(
        plain(&[(1e-5, 1.0), (5e-3, 1.002), (1e-2, 0.999), (2e-2, 1.001)]).unwrap().sensitivity
            < 0.1
    );
    let runs = [exchanging(100, US), exchanging(100, MS), exchanging(200, 2 * MS)];
    assert!(matches!(regress(&runs), Err(DifferentJobs(3, _))));
}

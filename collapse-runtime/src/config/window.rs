//! Keeps a window far enough below the wait that its batch has time to start.

use std::time::Duration;

use super::values::{DEFAULT_MAX_WAIT_MS, LOG_TARGET, Settings};
use crate::observe::contained;

/// A timer fires up to a millisecond late, and the caller that it wakes may need a few more.
const LEAST_MARGIN: Duration = Duration::from_millis(5);
const MOST_MARGIN: Duration = Duration::from_millis(100);

/// The window that is used when `window` is asked for.
pub(super) fn fitted(window: Duration, max_wait: Duration) -> Duration {
    if window >= max_wait {
        // The two came from different layers, each valid alone.
        return max_wait / 2;
    }
    let margin = (max_wait / 10).clamp(LEAST_MARGIN, MOST_MARGIN);
    window.min(max_wait - margin.min(max_wait / 2))
}

pub(crate) fn warn_of_cut_window(name: &str, settings: &Settings) {
    let Some(window_ms) = settings.window_ms else {
        return;
    };
    let max_wait_ms = settings.max_wait_ms.unwrap_or(DEFAULT_MAX_WAIT_MS);
    let window = Duration::from_millis(window_ms);
    let cut_to = fitted(window, Duration::from_millis(max_wait_ms));
    if cut_to < window {
        contained(|| {
            tracing::warn!(
                target: LOG_TARGET,
                name,
                window_ms,
                max_wait_ms,
                ?cut_to,
                "`window_ms` leaves a batch too little of `max_wait_ms`; using a shorter window",
            )
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_window_near_the_wait_is_cut() {
        let ms = Duration::from_millis;
        for (window, max_wait, used) in [
            (0, 1, 0),
            (1, 2, 1),
            (9, 10, 5),
            (15, 20, 15),
            (49, 50, 45),
            (450, 500, 450),
            (499, 500, 450),
            (500, 500, 250),
            (59_000, 60_000, 59_000),
            (59_999, 60_000, 59_900),
        ] {
            assert_eq!(fitted(ms(window), ms(max_wait)), ms(used));
        }
    }
}

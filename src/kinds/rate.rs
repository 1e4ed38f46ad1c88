//! A learning rate that falls in a straight line.

use towerctl_run::settings::parsers::*;

towerctl_run::settings! {
    #[derive(Copy)]
    pub struct Rate {
        /// Adam's learning rate.
        initial as "rate": f64 = "1e-4", real(0.0..=1e30);
        /// Rate that is reached, in a straight line, at stop.updates or stop.time. none keeps it
        /// constant.
        pub last as "final_rate": Option<f64> = "none", optional(real(0.0..=1.0));
        /// Share of the run for which the rate stays as it is, before it falls to final_rate.
        hold as "rate_hold": f64 = "0", real(0.0..=1.0);
    };
}

impl Rate {
    /// The learning rate once `share_done` of the way to the nearest stop rule is behind the job.
    pub fn at(self, share_done: f64) -> f64 {
        let Some(last) = self.last.filter(|_| share_done > self.hold) else { return self.initial };
        let fallen = (share_done - self.hold) / (1.0 - self.hold);
        self.initial + (last - self.initial) * fallen
    }
}

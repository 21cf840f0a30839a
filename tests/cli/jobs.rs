//! Which of a list's jobs count at the judged moment.

use crate::{Desk, column};

#[test]
fn a_live_fabric_goes_by_the_states_of_jobs_and_a_stored_one_by_their_times() {
    let desk = Desk::with_faults(&[
        "kind = 'errors'; on = 'cn00007'; counter = 'symbol_errors'; per_second = 50",
    ]);
    desk.write(
        "jobs",
        "JobID|State|Start|End|NodeList\n\
         1|COMPLETED|2000-01-01T00:00:00|2000-01-02T00:00:00|cn00007\n\
         2|TIMEOUT|2000-01-02T00:00:00|2199-01-01T00:00:00|cn00007\n\
         3|RUNNING|2199-01-01T00:00:00|Unknown|cn00007\n",
    );
    let live = desk.json("check --sim s.toml --jobs jobs");
    assert_eq!(column(&live["findings"][0]["evidence"]["jobs"], "id"), ["3"]);

    assert_eq!(desk.run("sweep --sim s.toml --count 2 --save then").status, 0);
    let stored = desk.json("check --from then --jobs jobs");
    assert_eq!(column(&stored["findings"][0]["evidence"]["jobs"], "id"), ["2"]);
    assert!(stored["notes"].to_string().contains("2 jobs of the 3 listed did not run at"));
}

//! The labelling page in headless Chromium, driven over its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};
use towerctl_tower::Label;

use crate::{
    labeler::{Labeler, saved_labels},
    support::{Sandbox, wait_until},
};

/// Chromium reads commands from descriptor 3 and answers on 4.
const LAUNCH: &str = r#"exec chromium --headless --remote-debugging-pipe --user-data-dir=browser \
    --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync "$@" 3<&0 4>&1 </dev/null >browser.log 2>&1"#;

struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// Of the tab.
    session: Value,
}

impl Browser {
    fn open(sandbox: &Sandbox, url: &str) -> Self {
        let mut command = sandbox.program("sh");
        // It refuses to run as root with its sandbox on.
        command
            .args(["-c", LAUNCH, "sh"])
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, answers, session: json!("") };
        let target = browser.call("Target.createTarget", json!({ "url": url }))["targetId"].take();
        let attach = json!({ "targetId": target, "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        browser
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let command =
            json!({ "id": 1, "sessionId": self.session, "method": method, "params": parameters });
        write!(self.process.stdin.as_ref().unwrap(), "{command}\0").unwrap();
        let messages = (&mut self.answers).split(0).map(Result::unwrap);
        let mut messages = messages.map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
        messages.find(|message| message["id"] == 1).expect("Chromium has ended")["result"].take()
    }

    fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
        }
    }

    /// Waits until the text of everything that `selector` matches contains `expected`.
    #[track_caller]
    fn wait_for(&mut self, selector: &str, expected: &str) {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].map(one => one.textContent).join()"
        );
        wait_until(&format!("{expected:?} in {selector}"), || {
            let answer = self.call("Runtime.evaluate", json!({ "expression": script }));
            answer["result"]["value"].as_str().is_some_and(|text| text.contains(expected))
        });
    }
}

impl Drop for Browser {
    /// Waiting closes its pipe, on which it quits.
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}

#[test]
fn the_page_labels_by_keyboard_goes_back_and_corrects() {
    let sandbox = Sandbox::new();
    sandbox.copy_sample_data();
    sandbox.train_briefly("classifier");
    let labeler = Labeler::start(&sandbox);
    let mut browser = Browser::open(&sandbox, &labeler.url);
    browser.wait_for("#state", "Mark everything");
    browser.wait_for(".chance", "%");
    browser.wait_for("#key-ahead", "within 50 frames");

    browser.press("k g Enter o Enter");
    browser.wait_for("#sitting", "2");
    assert_eq!(saved_labels(&sandbox), [&[Label::OpenDoor][..], &[Label::Key, Label::Goal]]);

    browser.press("Backspace Backspace");
    browser.wait_for("[aria-checked=true] .label", "key,goal");
    browser.press("k x h Enter s Enter");
    browser.wait_for("#total", "3");
    let corrected = [Label::Box, Label::Hurdle, Label::Goal];
    assert_eq!(saved_labels(&sandbox), [&[][..], &[Label::OpenDoor], &corrected]);

    // The second Enter comes before the next frame is shown, so it saves nothing.
    let impatient = "for (const key of ['r', 'Enter', 'Enter', 'u']) \
                     document.dispatchEvent(new KeyboardEvent('keydown', { key }))";
    browser.call("Runtime.evaluate", json!({ "expression": impatient }));
    browser.wait_for("[aria-checked=true] .label", "box undo");
    assert_eq!(saved_labels(&sandbox).len(), 4);

    labeler.stop();
    browser.press("Enter");
    browser.wait_for("#problem", "Not saved");
}

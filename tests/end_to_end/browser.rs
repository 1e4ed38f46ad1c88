//! The labelling page in headless Chromium, driven over its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};
use towerctl_tower::Label;

use crate::{
    labeler::{Labeler, saved_labels, with_three_frames, with_three_labels},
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
        browser.open_tab(url);
        browser
    }

    /// Returns the session of the tab that was in use until now.
    fn open_tab(&mut self, url: &str) -> Value {
        let previous = std::mem::replace(&mut self.session, json!(""));
        let window = json!({ "url": url, "newWindow": true });
        let target = self.call("Target.createTarget", window)["targetId"].take();
        let attach = json!({ "targetId": target, "flatten": true });
        self.session = self.call("Target.attachToTarget", attach)["sessionId"].take();
        self.wait_until_ready();
        previous
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let command =
            json!({ "id": 1, "sessionId": self.session, "method": method, "params": parameters });
        write!(self.process.stdin.as_ref().unwrap(), "{command}\0").unwrap();
        let messages = (&mut self.answers).split(0).map(Result::unwrap);
        let mut messages = messages.map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
        messages.find(|message| message["id"] == 1).expect("Chromium has ended")["result"].take()
    }

    fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script }))["result"]["value"].take()
    }

    /// Until the page takes ticks and saves.
    #[track_caller]
    fn wait_until_ready(&mut self) {
        let script = "document.querySelector('main').ariaBusy";
        wait_until("the page to be ready", || self.evaluate(script) == "false");
    }

    fn press_at_once(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
        }
    }

    /// As someone who looks at the page after each key.
    #[track_caller]
    fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            self.press_at_once(key);
            self.wait_until_ready();
        }
    }

    /// `count` is 2 for the second click of a double-click.
    fn click(&mut self, key: &str, count: u32) {
        let button = format!("document.querySelector('[data-key={key}]')");
        self.evaluate(&format!("{button}.scrollIntoView()"));
        let [x, y] = ["x", "y"]
            .map(|axis| self.evaluate(&format!("{button}.getBoundingClientRect().{axis} + 5")));
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": count });
            self.call("Input.dispatchMouseEvent", event);
        }
        self.wait_until_ready();
    }

    fn set_offline(&mut self, offline: bool) {
        self.call("Network.enable", json!({}));
        let conditions = json!({
            "offline": offline, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1
        });
        self.call("Network.emulateNetworkConditions", conditions);
    }

    /// Of everything that `selector` matches.
    fn text(&mut self, selector: &str) -> String {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].map(one => one.textContent).join()"
        );
        self.evaluate(&script).as_str().unwrap().to_owned()
    }

    fn ticks(&mut self) -> String {
        self.text("[aria-checked=true] .label")
    }

    #[track_caller]
    fn shows(&mut self, selector: &str, expected: &str) {
        let text = self.text(selector);
        assert!(text.contains(expected), "no {expected:?} in {selector}: {text:?}");
    }

    fn is_in_view(&mut self, selector: &str) -> bool {
        let script = format!(
            "(box => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight && box.left >= 0 \
             && box.right <= innerWidth)(document.querySelector({selector:?}).getBoundingClientRect())"
        );
        self.evaluate(&script) == true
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
    browser.shows("#state", "Mark everything");
    browser.shows(".chance", "%");
    browser.shows("#key-ahead", "within 50 frames");

    browser.press("k g Enter o Enter");
    browser.shows("#sitting", "2");
    assert_eq!(saved_labels(&sandbox), [&[Label::OpenDoor][..], &[Label::Key, Label::Goal]]);

    browser.press("Backspace Backspace");
    assert_eq!(browser.ticks(), "key,goal");
    browser.press("k x h Enter s Enter");
    browser.shows("#total", "3");
    let corrected = [Label::Box, Label::Hurdle, Label::Goal];
    assert_eq!(saved_labels(&sandbox), [&[][..], &[Label::OpenDoor], &corrected]);

    labeler.stop();
    browser.press("Enter");
    browser.shows("#problem", "Not saved");
}

#[test]
fn keys_during_a_stalled_save_reach_no_frame_and_hide_no_failure() {
    let sandbox = with_three_frames();
    let labeler = Labeler::start(&sandbox);
    let mut browser = Browser::open(&sandbox, &labeler.url);

    labeler.signal(Signal::STOP);
    browser.press_at_once("k Enter o Enter s");
    browser.shows("#notice", "Saving");
    labeler.signal(Signal::CONT);
    browser.wait_until_ready();
    browser.shows("#notice", "ignored");
    assert_eq!(browser.ticks(), "");
    assert_eq!(saved_labels(&sandbox), [[Label::Key]]);

    // This stall outlasts the page's patience, and the request may still arrive after it.
    let name = browser.text("#name");
    labeler.signal(Signal::STOP);
    browser.press_at_once("g x Enter o s");
    browser.wait_until_ready();
    browser.shows("#problem", &format!("Not saved: frame {name}"));
    assert_eq!(browser.text("#name"), name);
    labeler.signal(Signal::CONT);
    browser.press("Enter");
    assert_eq!(browser.text("#problem"), "");
    assert_eq!(saved_labels(&sandbox), [&[Label::Key][..], &[Label::Box, Label::Goal]]);
}

#[test]
fn a_dropped_link_is_in_view_in_a_narrow_window_until_the_frame_is_saved() {
    let sandbox = with_three_frames();
    let labeler = Labeler::start(&sandbox);
    let mut browser = Browser::open(&sandbox, &labeler.url);
    let size = json!({ "width": 360, "height": 500, "deviceScaleFactor": 1, "mobile": false });
    browser.call("Emulation.setDeviceMetricsOverride", size);

    browser.set_offline(true);
    browser.press("k");
    browser.click("Enter", 1);
    assert!(browser.is_in_view("#problem") && !browser.is_in_view("#frame"));
    browser.set_offline(false);
    browser.press("g s");
    assert!(browser.is_in_view("#problem") && browser.is_in_view("#frame"));
    browser.shows("#problem", "Not saved");

    browser.press("Backspace Enter");
    assert_eq!(browser.text("#problem"), "");
    assert_eq!(saved_labels(&sandbox), [[Label::Key, Label::Goal]]);
}

#[test]
fn a_double_click_a_hasty_key_and_enter_on_skip_save_no_empty_label() {
    let sandbox = with_three_frames();
    let labeler = Labeler::start(&sandbox);
    let mut browser = Browser::open(&sandbox, &labeler.url);

    // These keys come in the very instant that the next frame appears.
    browser.evaluate(
        "new MutationObserver((_, observer) => {
            observer.disconnect();
            setTimeout(() => ['o', 'Enter'].forEach(
                key => document.dispatchEvent(new KeyboardEvent('keydown', { key }))));
        }).observe(document.getElementById('frame'), { childList: true })",
    );
    browser.click("k", 1);
    browser.click("Enter", 1);
    browser.shows("#notice", "ignored");
    browser.click("Enter", 2);
    assert_eq!(browser.ticks(), "");
    assert_eq!(saved_labels(&sandbox), [[Label::Key]]);

    browser.click("s", 1);
    browser.press("Enter");
    browser.shows("#state", "You skipped 2 frames");
    assert_eq!(saved_labels(&sandbox), [[Label::Key]]);

    // A tick takes the focus off the button.
    browser.click("Backspace", 1);
    browser.press("k Enter");
    assert_eq!(saved_labels(&sandbox), [[Label::Key]; 2]);
}

#[test]
fn a_second_tab_asks_before_it_replaces_the_first_ones_labels() {
    let sandbox = with_three_frames();
    let labeler = Labeler::start(&sandbox);
    let mut browser = Browser::open(&sandbox, &labeler.url);
    let first = browser.open_tab(&labeler.url);
    browser.press("k g Enter");

    let second = std::mem::replace(&mut browser.session, first);
    browser.press("o Enter");
    browser.shows("#problem", "saved meanwhile as key, goal");
    assert_eq!(saved_labels(&sandbox), [[Label::Key, Label::Goal]]);
    browser.press("Enter");
    assert_eq!(saved_labels(&sandbox), [[Label::OpenDoor]]);

    browser.session = second;
    browser.press("Backspace x Enter");
    browser.shows("#problem", "saved meanwhile as open door");
    browser.press("s Backspace");
    assert_eq!(browser.ticks(), "open door");
    assert_eq!(saved_labels(&sandbox), [[Label::OpenDoor]]);
}

#[test]
fn ticks_outlast_going_back_and_skipped_frames_are_offered_again() {
    let sandbox = with_three_frames();
    let labeler = Labeler::start(&sandbox);
    let mut browser = Browser::open(&sandbox, &labeler.url);

    browser.press("s k g Backspace");
    assert_eq!(browser.ticks(), "");
    browser.shows("#drafts", "1 frame");
    browser.press("s");
    assert_eq!(browser.ticks(), "key,goal");
    browser.press("Enter s");
    browser.shows("#state", "You skipped 2 frames");

    browser.press("Enter o Enter");
    browser.shows("#state", "Mark everything");
    browser.press("o Enter");
    browser.shows("#state", "No frames are left");
    let door = &[Label::OpenDoor][..];
    assert_eq!(saved_labels(&sandbox), [door, door, &[Label::Key, Label::Goal]]);
}

#[test]
fn the_page_confirms_and_corrects_the_labels_of_an_earlier_sitting() {
    let sandbox = with_three_labels();
    let labeler = Labeler::start_with(&sandbox, "--review orb");
    let mut browser = Browser::open(&sandbox, &labeler.url);
    browser.shows("#state", "Frame 1 of 2");
    browser.shows("#details", "floor 0 · test split");
    assert!(browser.ticks().contains("orb"));

    browser.press("Enter r g Enter");
    browser.shows("#state", "No frames are left to review");
    assert_eq!(browser.text("#total, #sitting, #corrected"), "3,2,1");
    browser.press("Backspace Backspace");
    browser.shows("#state", "Saved before");
    browser.press("r g Enter");

    assert!(labeler.stop().contains("Reviewed 2 of 2 and corrected 2"));
    assert_eq!(
        saved_labels(&sandbox),
        [&[Label::Key][..], &[Label::Goal], &[Label::Key, Label::Goal]]
    );
}

//! `label`: its server as a browser meets it, and its terminal screen.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Stdio},
};

use rustix::process::Signal;
use towerctl_tower::{
    Action, Frame, Label, Labels,
    data::{LabelSet, RecordingSet, RecordingWriter, write_own_label},
};

use crate::support::{Pty, Sandbox, signal, wait_until};

const NO_LABELS: &str =
    r#"{"labels":[false,false,false,false,false,false,false,false,false,false,false]}"#;

/// A running `towerctl label`.
pub struct Labeler {
    process: Child,
    /// Up to the address.
    pub printed: String,
    pub url: String,
}

impl Labeler {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::start_with(sandbox, "")
    }

    pub fn start_with(sandbox: &Sandbox, options: &str) -> Self {
        let mut command = sandbox.command(&format!("label --port 0 {options}"));
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let printed: String =
            lines.take_while(|line| !line.contains("Ctrl-C")).map(|line| line + "\n").collect();
        let url = printed.split_whitespace().last().unwrap().to_owned();
        Self { process, printed, url }
    }

    #[cfg(feature = "browser")]
    pub fn signal(&self, sent: Signal) {
        assert!(signal(self.process.id(), sent));
    }

    /// Presses Ctrl-C, and returns its last words.
    pub fn stop(self) -> String {
        signal(self.process.id(), Signal::INT);
        let output = self.process.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }

    fn host_and_token(&self) -> (&str, &str) {
        self.url.strip_prefix("http://").unwrap().trim_end_matches('/').split_once('/').unwrap()
    }

    /// The status of a request, in which `TOKEN` and `HOST` stand for the right ones.
    fn status(&self, request: &str, headers: &str, body: &str) -> u16 {
        let (host, token) = self.host_and_token();
        let length = body.len();
        let text =
            format!("{request} HTTP/1.0\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}");
        let mut connection = TcpStream::connect(host).unwrap();
        connection
            .write_all(text.replace("TOKEN", token).replace("HOST", host).as_bytes())
            .unwrap();
        let mut start = [0; "HTTP/1.0 200".len()];
        connection.read_exact(&mut start).unwrap();
        str::from_utf8(&start[9..]).unwrap().parse().unwrap()
    }
}

/// A home with one recording of three frames, and no label of the user's.
pub fn with_three_frames() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_sample_data();
    let folder = sandbox.home().recordings_dir();
    fs::remove_dir_all(&folder).unwrap();
    let frame = |shade| Frame::from_bytes(vec![shade; Frame::BYTES]).unwrap();
    let mut writer = RecordingWriter::create(&folder, 1, 2, 0, "builtin", &frame(50)).unwrap();
    for shade in [100, 150] {
        writer.push(Action::FORWARD, 0.0, &frame(shade)).unwrap();
    }
    writer.finish().unwrap();
    sandbox
}

/// As [`with_three_frames`], after a sitting that labelled them as a key, an orb, and both.
pub fn with_three_labels() -> Sandbox {
    let sandbox = with_three_frames();
    let recording = &RecordingSet::open(&sandbox.home().recordings_dir()).unwrap().recordings[0];
    let folder = sandbox.home().own_labels_dir();
    let shown: [&[_]; 3] = [&[Label::Key], &[Label::Orb], &[Label::Key, Label::Orb]];
    for (index, shown) in shown.into_iter().enumerate() {
        let labels = Labels(Label::ALL.map(|label| shown.contains(&label)));
        let frame = recording.frame(index).unwrap();
        write_own_label(&folder, recording.seed, recording.uid, index, &frame, labels).unwrap();
    }
    sandbox
}

/// Presses `keys`, and waits until the terminal shows `texts` and takes ticks again.
#[track_caller]
fn label_in(screen: &Pty, keys: &str, texts: &[&str]) {
    screen.press(keys);
    wait_until(&format!("{texts:?} on the screen"), || {
        let shown = screen.screen();
        texts.iter().all(|text| shown.contains(text)) && !shown.contains("Label  wait")
    });
}

/// What each of the user's labelled frames shows, sorted, once its image is seen to be right.
pub fn saved_labels(sandbox: &Sandbox) -> Vec<Vec<Label>> {
    let set = LabelSet::open(&sandbox.home().own_labels_dir()).unwrap();
    assert_eq!(set.skipped, []);
    let recordings = RecordingSet::open(&sandbox.home().recordings_dir()).unwrap().recordings;
    for frame in &set.frames {
        let source = recordings.iter().find(|recording| recording.uid == frame.uid).unwrap();
        assert_eq!(frame.frame().unwrap(), source.frame(frame.frame_index).unwrap());
    }
    let mut saved: Vec<Vec<_>> =
        set.frames.iter().map(|frame| frame.labels.present().collect()).collect();
    saved.sort_by_key(Vec::len);
    saved
}

#[test]
fn only_its_own_page_is_answered_and_only_a_post_saves() {
    let sandbox = Sandbox::new();
    sandbox.run("label").fails(1, "there are no recordings");
    sandbox.copy_sample_data();
    let labeler = Labeler::start(&sandbox);
    let (host, _) = labeler.host_and_token();
    let port = host.strip_prefix("127.0.0.1:").unwrap();
    assert!(labeler.printed.contains(&format!("ssh -N -L {port}:{host} ")), "{}", labeler.printed);

    let cases = [
        ("GET /TOKEN/", "Host: HOST", "", 200),
        ("GET /TOKEN/cards/0", "Host: localhost:9000", NO_LABELS, 200),
        ("GET /", "Host: HOST", "", 403),
        ("GET /frames/0", "Host: HOST", "", 403),
        ("POST /TOKEN0/cards/0", "Host: HOST", NO_LABELS, 403),
        ("GET /TOKEN/", "Host: other.invalid", "", 403),
        ("POST /TOKEN/cards/0", "Host: HOST\r\nOrigin: http://localhost:1", NO_LABELS, 403),
        ("GET /TOKEN/frames/../../config.toml", "Host: HOST", "", 404),
        ("POST /TOKEN/cards/..%2F..%2Foutside", "Host: HOST", NO_LABELS, 400),
        ("POST /TOKEN/cards/50", "Host: HOST", NO_LABELS, 404),
        ("POST /TOKEN/cards/0", "Host: HOST", "[true]", 400),
        ("POST /TOKEN/cards/0", "Host: HOST", &" ".repeat(2000), 413),
    ];
    for (request, headers, body, expected) in cases {
        assert_eq!(labeler.status(request, headers, body), expected, "{request} {headers}");
    }
    assert!(!sandbox.home().own_labels_dir().exists());

    assert_eq!(
        labeler.status("POST /TOKEN/cards/0", "Host: HOST\r\nOrigin: http://HOST", NO_LABELS),
        200
    );
    assert!(labeler.stop().contains("Labelled 1 now"));
    assert_eq!(saved_labels(&sandbox), [[]]);
}

#[test]
fn the_terminal_labels_goes_back_and_corrects_beside_the_classifiers_guess() {
    let sandbox = Sandbox::new();
    sandbox.copy_sample_data();
    sandbox.train_briefly("classifier");
    let mut screen = Pty::start(&sandbox, "label --terminal");
    assert_eq!(screen.wait_for("new frame").matches('%').count(), Label::COUNT);
    label_in(&screen, &["kg", Pty::ENTER, Pty::BACKSPACE].concat(), &["saved before"]);
    label_in(&screen, "kxh\rs", &["new frame"]);
    label_in(&screen, "o\r", &["2 this sitting"]);
    screen.press("q");
    assert_eq!(screen.exit_code(), 0);
    wait_until("the classifier to be stale", || {
        sandbox.json("pipeline --status")["phases"][1]["state"] == "stale"
    });
    assert_eq!(
        saved_labels(&sandbox),
        [&[Label::OpenDoor][..], &[Label::Box, Label::Hurdle, Label::Goal]]
    );
}

#[test]
fn the_terminal_ignores_early_keys_keeps_ticks_and_offers_skipped_frames_again() {
    let sandbox = with_three_frames();
    let screen = Pty::start(&sandbox, "label --terminal");
    screen.wait_for("new frame");

    label_in(&screen, "k\r\ro\r", &["1 this sitting", "early key was ignored"]);
    assert_eq!(saved_labels(&sandbox), [[Label::Key]]);
    assert!(!screen.screen().contains('+'));

    label_in(&screen, &["gx", Pty::BACKSPACE].concat(), &["saved before", "+key"]);
    label_in(&screen, "s", &["new frame", "+goal", "+box"]);
    label_in(&screen, "ss", &["You skipped 2."]);
    label_in(&screen, Pty::ENTER, &["new frame", "+goal"]);
    label_in(&screen, "h\r", &["2 this sitting"]);
    label_in(&screen, "ru\r", &["No frames are left"]);
    let saved = saved_labels(&sandbox);
    assert_eq!(saved[1], [Label::Orb, Label::BoxUndo]);
    assert_eq!(saved[2], [Label::Box, Label::Hurdle, Label::Goal]);
}

#[test]
fn the_terminal_outlives_a_failed_save_and_asks_before_it_replaces_another_labelers() {
    let sandbox = with_three_frames();
    let [first, second] = [(); 2].map(|()| Pty::start(&sandbox, "label --terminal"));
    first.wait_for("new frame");
    second.wait_for("new frame");

    let folder = sandbox.home().own_labels_dir();
    fs::write(&folder, "a file where the folder belongs").unwrap();
    label_in(&first, "k\r", &["Not saved"]);
    label_in(&first, "g", &["Not saved", "+key", "+goal"]);
    fs::remove_file(&folder).unwrap();
    label_in(&first, Pty::ENTER, &["1 this sitting"]);
    assert!(!first.screen().contains("Not saved"));
    label_in(&first, "kg\r", &["2 this sitting"]);
    label_in(&first, "kg\r", &["No frames are left"]);

    label_in(&second, "o\r", &["Not saved", "meanwhile", "+open door"]);
    assert_eq!(saved_labels(&sandbox), [[Label::Key, Label::Goal]; 3]);
    label_in(&second, "ob\r", &["new frame"]);
    assert_eq!(saved_labels(&sandbox)[0], [Label::BoxedDoor]);
}

#[test]
fn the_terminal_reviews_the_frames_of_one_label_and_offers_skipped_ones_again() {
    let sandbox = with_three_labels();
    sandbox.run("label --review goal").fails(1, "none of the 3 labelled frames shows goal");
    sandbox.run("label --review keys").fails(2, "closed_door");
    let mut screen = Pty::start(&sandbox, "label --terminal --review key");
    label_in(&screen, "", &["review 1 of 2", "+key"]);
    label_in(&screen, "s", &["review 2 of 2", "+key"]);
    label_in(&screen, "kg\r", &["You skipped 1.", "1, 1 corrected"]);
    // The other key keeps this Enter from counting as held.
    label_in(&screen, "s\r", &["review 1 of 2"]);
    label_in(&screen, "kg\r", &["No frames are left", "2, 2 corrected"]);
    screen.press("q");
    screen.wait_for("Reviewed 2 of 2 and corrected 2");
    assert_eq!(screen.exit_code(), 0);
    let corrected = [&[Label::Goal][..], &[Label::Orb], &[Label::Orb, Label::Goal]];
    assert_eq!(saved_labels(&sandbox), corrected);
}

#[test]
fn a_review_needs_no_recording_and_a_correction_makes_the_classifier_stale() {
    let sandbox = Sandbox::new();
    sandbox.copy_sample_data();
    sandbox.run("label --review").fails(1, "no labels of yours");
    let own = sandbox.home().own_labels_dir();
    for frame in LabelSet::open(&sandbox.home().labels_dir()).unwrap().frames {
        let image = frame.frame().unwrap();
        write_own_label(&own, frame.seed, frame.uid, frame.frame_index, &image, frame.labels)
            .unwrap();
    }
    sandbox.train_briefly("classifier --set method=supervised");
    fs::remove_dir_all(sandbox.home().recordings_dir()).unwrap();
    let state = || sandbox.json("pipeline --status")["phases"][1]["state"].clone();
    assert_eq!(state(), "done");

    let screen = Pty::start(&sandbox, "label --terminal --review");
    label_in(&screen, "", &["review 1 of", "! the classifier disputes it"]);
    label_in(&screen, "a\r", &["review 2 of", "1, 1 corrected"]);

    wait_until("the classifier to be stale", || state() == "stale");
    assert!(sandbox.ok("data check").contains("0 skipped"));
}

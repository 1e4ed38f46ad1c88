//! A panic gives the terminal back. The test runs itself again in a pty, and panics there.

use std::io::Read;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use towerctl_console::RawTerminal;

const IN_PTY: &str = "TOWERCTL_TEST_IN_PTY";

#[test]
fn a_panic_on_any_thread_restores_the_terminal() {
    if std::env::var_os(IN_PTY).is_some() {
        let mut terminal = RawTerminal::begin().unwrap();
        terminal.draw(|frame| frame.render_widget("drawn", frame.area())).unwrap();
        std::thread::spawn(|| panic!("on purpose")).join().ok();
    }
    let pty = native_pty_system().openpty(PtySize::default()).unwrap();
    let cooked = pty.master.get_termios().unwrap();
    let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "a_panic_on_any_thread"]);
    command.env(IN_PTY, "1");
    let mut child = pty.slave.spawn_command(command).unwrap();
    drop(pty.slave);

    let mut output = Vec::new();
    pty.master.try_clone_reader().unwrap().read_to_end(&mut output).unwrap();

    let [rows, columns] = [24, 80].map(|count: u16| count.try_into().unwrap());
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    terminal.process(&output);
    let screen = terminal.screen();
    assert!(String::from_utf8_lossy(&output).contains("drawn"));
    assert!(screen.contents().contains("on purpose"), "{}", screen.contents());
    assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
    assert_eq!(pty.master.get_termios().unwrap(), cooked);
    assert_eq!(child.wait().unwrap().exit_code(), 101);
}

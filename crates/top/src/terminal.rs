//! The loop, and the terminal's state on every way out of it.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use fabwatch_view::Documents;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};

use crate::fetch::{Answer, Request};
use crate::{App, Fetcher, Look, draw};

/// How soon a signal is noticed.
const WAKE: Duration = Duration::from_millis(100);
/// An answer that comes within this shares a frame with the key that asked for it.
const PATIENCE: Duration = Duration::from_millis(50);

enum Input {
    Terminal(io::Result<Event>),
    Answer(Box<Answer>),
}

/// The alternate screen in raw mode, for as long as it lives. The `Terminal` is never dropped,
/// since that panics after a hangup.
struct Screen(ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Screen {
    fn new() -> io::Result<Self> {
        let out = BufWriter::with_capacity(1 << 16, io::stdout());
        let mut screen = Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(out))?));
        screen.enter()?;
        Ok(screen)
    }

    fn enter(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        self.wipe()
    }

    /// Unlike `Terminal::clear`, this asks the terminal nothing, so needs no input.
    fn wipe(&mut self) -> io::Result<()> {
        let area = self.0.get_frame().area();
        self.0.resize(area)
    }

    /// The terminal may be gone, and then there is nobody to tell.
    fn restore() {
        _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        Self::restore();
    }
}

/// Until the user quits or a signal comes. `documents` is asked for news once a `period`.
pub fn run(
    mut app: App,
    documents: Arc<dyn Documents>,
    period: Duration,
    look: &Look,
) -> io::Result<()> {
    let (stop, suspend) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    signal_hook::flag::register(SIGTSTP, Arc::clone(&suspend))?;
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        Screen::restore();
        report_panic(panic);
        // The other threads would go on drawing over the message.
        std::process::exit(101);
    }));

    let mut screen = Screen::new()?;
    let ((to_us, inputs), (to_fetcher, requests)) = (mpsc::channel(), mpsc::channel());
    let (keys, expects_sweeps) = (to_us.clone(), !app.is_history);
    // Neither is joined: one waits for a key, and the other may wait for a server.
    std::thread::spawn(move || while keys.send(Input::Terminal(event::read())).is_ok() {});
    std::thread::spawn(move || {
        serve(Fetcher::new(&*documents, expects_sweeps), period, &requests, &to_us)
    });

    let (mut asked, mut frame_due) = (None, Some(Instant::now()));
    while !stop.load(Ordering::Relaxed) {
        if suspend.swap(false, Ordering::Relaxed) {
            Screen::restore();
            signal_hook::low_level::raise(SIGSTOP)?;
            screen.enter()?;
            frame_due = Some(Instant::now());
        }
        // All that has piled up shares one frame, which is what a slow line needs.
        let wait = frame_due.map_or(WAKE, |due| due.saturating_duration_since(Instant::now()));
        let mut has_changed = false;
        for input in inputs.recv_timeout(wait).into_iter().chain(inputs.try_iter()) {
            has_changed = true;
            match input {
                Input::Answer(answer) => app.take(*answer),
                Input::Terminal(event) => match event? {
                    Event::Key(KeyEvent {
                        code: KeyCode::Char('z'),
                        modifiers: KeyModifiers::CONTROL,
                        ..
                    }) => {
                        suspend.store(true, Ordering::Relaxed);
                    }
                    Event::Key(KeyEvent {
                        code: KeyCode::Char('l'),
                        modifiers: KeyModifiers::CONTROL,
                        ..
                    }) => screen.wipe()?,
                    Event::Key(key)
                        if key.kind != KeyEventKind::Release && app.press(key).is_break() =>
                    {
                        return Ok(());
                    }
                    _ => {}
                },
            }
        }
        if has_changed {
            let due = Instant::now() + if app.is_settled() { Duration::ZERO } else { PATIENCE };
            frame_due = Some(frame_due.map_or(due, |earlier| earlier.min(due)));
        }
        if frame_due.take_if(|due| *due <= Instant::now()).is_some() {
            screen.0.draw(|frame| draw(frame, &mut app, look))?;
        }
        let request = app.request();
        if asked.as_ref() != Some(&request) {
            _ = to_fetcher.send(asked.insert(request).clone());
        }
    }
    Ok(())
}

/// Answers the newest request, and again whenever its answer changes.
fn serve(
    mut fetcher: Fetcher<'_>,
    period: Duration,
    requests: &Receiver<Request>,
    answers: &Sender<Input>,
) {
    let Ok(mut request) = requests.recv() else { return };
    loop {
        if let Some(answer) = fetcher.fetch(&request, Instant::now()) {
            _ = answers.send(Input::Answer(answer.into()));
        }
        match requests.recv_timeout(period) {
            Ok(next) => request = requests.try_iter().last().unwrap_or(next),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

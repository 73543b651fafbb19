//! A node's runtimes. The thread that was asked for one starts it, watches it and ends it.

use std::collections::HashMap;
use std::io;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::Instant;

use rustix::net::{SendFlags, send};

use super::Settings;
use super::offer::{Grant, Offer, Shortage};
use crate::array::Machine;
use crate::log::log;
use crate::net::named::{self, Name, Orders, VARIABLE, Welcome};
use crate::net::wire::{self, Answer, Request, SessionId, VERSION, time_left};

pub struct Session {
    /// What its host calls this node.
    name: String,
    grant: Grant,
    /// Set when its runtime joins.
    link: OnceLock<UnixStream>,
    is_dismissed: AtomicBool,
    /// Has its thread look at those two.
    bell: UnixStream,
}

impl Session {
    fn ring(&self) {
        // It fails only if it is ringing already, or the runtime has ended.
        let _ = send(&self.bell, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }

    fn dismiss(&self) {
        self.is_dismissed.store(true, SeqCst);
        self.ring();
    }

    /// Gives a connection to the runtime.
    pub fn pass(&self, caller: &TcpStream) {
        // If this fails the caller is hung up on, and calls again.
        let _ = self.link.get().map(|link| named::pass(link, caller));
    }
}

struct State {
    sessions: HashMap<SessionId, Arc<Session>>,
    offer: Offer,
    is_open: bool,
}

pub struct Sessions {
    settings: Settings,
    socket: Name,
    state: Mutex<State>,
    has_ended: Condvar,
}

impl Sessions {
    pub fn new(settings: Settings, socket: Name) -> Self {
        let offer = Offer::new(&settings.offer);
        let state = Mutex::new(State { sessions: HashMap::new(), offer, is_open: true });
        Self { settings, socket, state, has_ended: Condvar::new() }
    }

    pub fn len(&self) -> usize {
        self.state.lock().unwrap().sessions.len()
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().unwrap().is_open
    }

    pub fn find(&self, id: SessionId) -> Option<Arc<Session>> {
        self.state.lock().unwrap().sessions.get(&id).cloned()
    }

    /// Ends every runtime, and starts no more.
    pub fn close(&self) {
        let mut state = self.state.lock().unwrap();
        state.is_open = false;
        state.sessions.values().for_each(|session| session.dismiss());
        drop(self.has_ended.wait_while(state, |state| !state.sessions.is_empty()));
    }

    /// Welcomes a runtime that has come to the named socket.
    pub fn join(&self, mut link: UnixStream) -> io::Result<()> {
        let session = self.find(wire::receive(&mut link)?);
        if let Some(session) = session.filter(|session| session.link.get().is_none()) {
            let (name, placement) = (session.name.clone(), session.grant.placement.clone());
            wire::send(&mut link, &Welcome { secret: self.settings.key.secret, name, placement })?;
            session.link.get_or_init(|| link);
            session.ring();
        }
        Ok(())
    }

    /// Answers a request. If that starts a runtime, returns when the runtime has ended.
    pub fn run(&self, request: Request, from: &str, answer: impl FnOnce(Answer)) {
        let (id, program) = (request.session, &request.program);
        let (path, mut machine, session) = match self.open(&request) {
            Ok(opened) => opened,
            Err(other) => {
                if let Answer::Refused(cause) = &other {
                    log(self.settings.journal, None, format_args!("refused {from}: {cause}"));
                }
                return answer(other);
            }
        };
        let (ending, unanswered) = match self.start(&request, path, &mut machine, &session) {
            Ok(link) => {
                let on = &session.grant.placement;
                log(
                    self.settings.journal,
                    None,
                    format_args!("{id}: {program} runs on {on} for {from}"),
                );
                answer(Answer::Granted(on.clone()));
                (self.watch(&mut machine, &session, link), None)
            }
            Err(cause) => (format!("its image did not start: {cause}"), Some(answer)),
        };
        // The units are free only when the process has gone.
        drop(machine);
        log(self.settings.journal, None, format_args!("{id}: {ending}"));
        let mut state = self.state.lock().unwrap();
        state.sessions.remove(&id);
        state.offer.give_back(&session.grant);
        self.has_ended.notify_all();
        drop(state);
        if let Some(answer) = unanswered {
            let is_dismissed = session.is_dismissed.load(SeqCst);
            answer(if is_dismissed { Answer::Busy(ending) } else { Answer::Failed(ending) });
        }
    }

    /// Reserves what a request needs, or says why no runtime is to be started for it.
    fn open(&self, request: &Request) -> Result<(&Path, Machine, Arc<Session>), Answer> {
        let images = &self.settings.images;
        let path = images.get(&request.program).ok_or_else(|| {
            let listed = Vec::from_iter(images.keys());
            Answer::Refused(format!("it has no image {:?}, only {listed:?}", request.program))
        })?;
        let (machine, bell) = Machine::new().map_err(|cause| Answer::Busy(cause.to_string()))?;

        let mut state = self.state.lock().unwrap();
        if let Some(lost) = request.replaces.filter(|lost| *lost != request.session) {
            state.sessions.get(&lost).inspect(|lost| lost.dismiss());
            let is_there = |state: &mut State| state.sessions.contains_key(&lost);
            let waited = self.has_ended.wait_timeout_while(state, self.settings.patience, is_there);
            state = waited.unwrap().0;
        }
        if !state.is_open {
            return Err(Answer::Busy("it is stopping".into()));
        }
        if let Some(session) = state.sessions.get(&request.session) {
            return Err(match session.link.get() {
                Some(_) => Answer::Granted(session.grant.placement.clone()),
                None => Answer::Busy("its image is starting".into()),
            });
        }
        let grant = state.offer.take(request.on.as_deref()).map_err(|shortage| match shortage {
            Shortage::ForNow(cause) => Answer::Busy(cause),
            Shortage::Always(cause) => Answer::Refused(cause),
        })?;
        let (name, link, is_dismissed) = (request.name.clone(), OnceLock::new(), false.into());
        let session = Arc::new(Session { name, grant, link, is_dismissed, bell });
        state.sessions.insert(request.session, session.clone());
        Ok((path, machine, session))
    }

    /// Starts a runtime, and waits for it to join.
    fn start<'a>(
        &self,
        request: &Request,
        path: &Path,
        machine: &mut Machine,
        session: &'a Session,
    ) -> Result<&'a UnixStream, String> {
        let (socket, wanted) = (self.socket.clone(), request.wanted.clone());
        let orders = Orders { version: VERSION, socket, session: request.session, wanted };
        let spawn = |machine: &mut Machine| {
            // A bare name would be looked for on the `PATH`.
            let mut command = Command::new(std::path::absolute(path)?);
            command.arg0(format!("codelet runtime {}", request.program));
            command.env(VARIABLE, serde_json::to_string(&orders)?);
            machine.spawn(request.program.clone(), command, &[])
        };
        spawn(machine).map_err(|cause| format!("cannot run {path:?}: {cause}"))?;
        let deadline = Instant::now() + self.settings.patience;
        loop {
            if let Some(link) = session.link.get() {
                return Ok(link);
            }
            if time_left(deadline).is_err() {
                return Err(format!("{path:?} did not join in {:?}", self.settings.patience));
            }
            wait(machine, session, Some(deadline))?;
        }
    }

    /// Waits until a runtime has ended or must be ended, and says why.
    fn watch(&self, machine: &mut Machine, session: &Session, link: &UnixStream) -> String {
        let deadline = Instant::now() + self.settings.patience;
        loop {
            let is_due = time_left(deadline).is_err();
            if is_due && !named::was_dialled(link) {
                return format!("no one dialled it in {:?}", self.settings.patience);
            }
            if let Err(ending) = wait(machine, session, (!is_due).then_some(deadline)) {
                return ending;
            }
        }
    }
}

/// Sleeps until there may be news of a session. Fails, saying why, if it is over.
fn wait(machine: &mut Machine, session: &Session, deadline: Option<Instant>) -> Result<(), String> {
    let timeout = deadline.map(|deadline| time_left(deadline).unwrap_or_default());
    if Machine::wait(Some(machine), None, timeout) {
        return Err(machine.epitaph());
    }
    if session.is_dismissed.load(SeqCst) { Err("the node ended it".into()) } else { Ok(()) }
}

//! What Settings and the first run show and change.

use t3threads_api::{
    Error, Result, VERSION,
    command::Handle,
    desk::shell::{Arrange, Arrangements, Setup},
    paths,
};

use crate::{
    banners,
    bridge::Shell,
    system::{command_link, login, shortcut},
};

impl Handle<Setup> for Shell {
    /// Asks the system each time, as the user can change all of it there.
    async fn handle(&self, _: Setup) -> Result<Arrangements> {
        let app = &self.0;
        let (notifications, command) = (banners::consent().await, command_link::status(&app.helper()).await?);
        Ok(Arrangements {
            preferences: app.preferences.get(),
            login: login::status()?,
            notifications,
            shortcut_problem: app.shortcut_problem.lock().clone(),
            command,
            state_directory: paths::shown(app.state.path()),
            version: VERSION.into(),
        })
    }
}

impl Handle<Arrange> for Shell {
    async fn handle(&self, change: Arrange) -> Result<Arrangements> {
        let app = &self.0;
        match change {
            Arrange::Login { on } => drop(login::set(on, &app.program, &app.state)?),
            Arrange::ApproveLogin => login::open_settings(),
            Arrange::AllowNotifications => banners::ask_consent().await?,
            Arrange::Notify { kind, on } => app.preferences.change(|now| list(&mut now.unwanted, kind, !on)),
            Arrange::NotifyOverlaps { on } => app.preferences.change(|now| now.notify_overlaps = on),
            Arrange::Mute { project, on } => app.preferences.change(|now| list(&mut now.muted, project, on)),
            Arrange::KeepAwake { on } => app.preferences.change(|now| now.keep_awake = on),
            Arrange::Shortcut { keys } => {
                shortcut::set(&app.handle, &keys)
                    .inspect_err(|_| drop(shortcut::set(&app.handle, &app.preferences.get().shortcut)))?;
                *app.shortcut_problem.lock() = None;
                app.preferences.change(|now| now.shortcut = keys);
            }
            Arrange::LinkCommand => command_link::make(&app.helper())?,
            Arrange::EditConfig => {
                let file = app.desk().await?.caller().config.clone();
                if !file.exists() {
                    paths::replace(&file, b"{\n  \"environments\": {}\n}\n")
                        .map_err(|error| Error::state(&file, error))?;
                }
                tauri_plugin_opener::open_path(&file, None::<&str>).map_err(|error| {
                    Error::invalid(format!(
                        "Cannot open {}: {error}. Open it in your editor.",
                        file.display()
                    ))
                })?;
            }
        }
        self.handle(Setup {}).await
    }
}

fn list<T: PartialEq>(items: &mut Vec<T>, item: T, listed: bool) {
    items.retain(|other| *other != item);
    items.extend(listed.then_some(item));
}

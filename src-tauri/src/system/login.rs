//! The app's login item.

pub use platform::*;

#[cfg(not(target_os = "macos"))]
mod platform {
    pub use t3threads_api::login::autostart::{set, status};

    /// An autostart entry never needs approval.
    pub fn open_settings() {}
}

#[cfg(target_os = "macos")]
mod platform {
    use smappservice_rs::{AppService, ServiceStatus, ServiceType};
    use t3threads_api::{Code, Error, Result, login::Login, paths::StateDir};

    pub fn status() -> Result<Login> {
        Ok(match AppService::new(ServiceType::MainApp).status() {
            ServiceStatus::Enabled => Login::On,
            ServiceStatus::RequiresApproval => Login::NeedsApproval,
            ServiceStatus::NotRegistered | ServiceStatus::NotFound => Login::Off,
        })
    }

    pub fn set(on: bool, _: &std::path::Path, _: &StateDir) -> Result<Login> {
        let service = AppService::new(ServiceType::MainApp);
        let outcome = if on { service.register() } else { service.unregister() };
        // Both calls also fail when there was nothing to do, and the first when approval is needed.
        match (outcome, status()?) {
            (Err(error), now) if (now == Login::Off) == on => Err(Error::new(
                Code::ServiceFailed,
                format!(
                    "macOS did not change the login item: {error}. It must be a signed app in your Applications folder."
                ),
            )),
            (_, now) => Ok(now),
        }
    }

    pub fn open_settings() {
        AppService::open_system_settings_login_items();
    }
}

use super::*;

fn caller() -> Caller {
    Caller {
        user_home: "/home/u".into(),
        config: "/home/u/conf/config.json".into(),
        default_home: "/home/u/.t3".into(),
        ..Caller::default()
    }
}

fn machines(entries: &str) -> Result<Vec<(String, Place)>> {
    Config::parse(&format!(r#"{{"environments": {{{entries}}}}}"#), &caller()).map(|c| c.machines)
}

fn home(path: &str, command: Option<&[&str]>) -> Place {
    Place::Home { path: path.into(), command: command.map(|c| c.iter().map(|s| s.to_string()).collect()) }
}

#[test]
fn each_kind_of_machine_is_read() {
    let found = machines(
        r#""a": {"home": " ~/t3 "}, "b": {"home": "t3", "command": ["~/bin/t3", "-x"]},
           "c": {"url": " HTTPS://Box.example:443/ ", "tokenEnv": " T "}"#,
    );
    let expected = [
        ("local", home("/home/u/.t3", None)),
        ("a", home("/home/u/t3", None)),
        ("b", home("/home/u/conf/t3", Some(&["/home/u/bin/t3", "-x"]))),
        ("c", Place::Url { origin: "https://box.example".into(), token_env: "T".into() }),
    ];
    assert_eq!(found.unwrap(), expected.map(|(name, place)| (name.to_owned(), place)));
}

#[test]
fn the_home_flag_wins_over_the_file_for_local_alone() {
    let caller = Caller { home: Some("/flag".into()), ..caller() };
    let text = r#"{"environments": {"local": {"home": "/file"}, "other": {"command": ["t3"]}}}"#;
    let found = Config::parse(text, &caller).unwrap().machines;
    assert_eq!(found[0].1, home("/flag", None));
    assert_eq!(found[1].1, home("/home/u/.t3", Some(&["t3"])));
}

#[test]
fn files_as_editors_save_them_give_the_same_result() {
    let text = "{\r\n \"environments\": {\"a\": {\"home\": \"/é\"}}\r\n}\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), format!("\u{feff}{text}").as_bytes(), &utf16] {
        let text = paths::read_text(bytes, SIZE_LIMIT).unwrap();
        assert_eq!(Config::parse(&text, &caller()).unwrap().machines[1].1, home("/é", None));
    }
}

#[test]
fn the_sign_in_is_looked_for_in_the_most_specific_home() {
    let connect = |text: &str, flag: Option<&str>| {
        let caller = Caller { home: flag.map(Into::into), ..caller() };
        Config::parse(text, &caller).map(|config| config.connect)
    };
    let home = |text, flag| connect(text, flag).unwrap().unwrap().home.display().to_string();
    let both = r#"{"connect": {"home": "/own"}, "environments": {"local": {"home": "/local"}}}"#;
    assert_eq!(home("{}", None), "/home/u/.t3");
    assert_eq!(home(r#"{"connect": {"home": " ~/own "}}"#, None), "/home/u/own");
    assert_eq!([home(both, None), home(both, Some("/flag"))], ["/local", "/flag"]);
    assert_eq!(connect(r#"{"connect": {"enabled": false}}"#, None), Ok(None));
    let error = connect(r#"{"connect": {"issuerUrl": "http://clerk.example"}}"#, None).unwrap_err();
    assert!(error.code == Code::InvalidConfig && error.message.contains("connect.issuerUrl"), "{error}");
}

#[test]
fn mistakes_are_named() {
    for (entries, code, expected) in [
        (r#""a": {"home": "/x",}"#, Code::InvalidConfig, "line 1 column"),
        (r#""a": {"hom": "/x"}"#, Code::InvalidConfig, "unknown field `hom`"),
        (r#""a": {"home": "/x"}, "a": {"home": "/y"}"#, Code::InvalidConfig, "duplicate"),
        (r#""a b": {"home": "/x"}"#, Code::InvalidConfig, "letters, digits"),
        (r#""All": {"home": "/x"}"#, Code::InvalidConfig, "reserved"),
        (r#""a": {}"#, Code::InvalidConfig, "give home"),
        (r#""a": {"command": []}"#, Code::InvalidConfig, "command is empty"),
        (r#""a": {"url": "https://x"}"#, Code::InvalidConfig, "go together"),
        (r#""a": {"url": "https://x", "tokenEnv": "T", "home": "/x"}"#, Code::InvalidConfig, "either"),
        (
            r#""a": {"url": "https://x", "tokenEnv": "secret.token"}"#,
            Code::InvalidConfig,
            "name of a variable",
        ),
        (r#""a": {"url": "http://box.example", "tokenEnv": "T"}"#, Code::InvalidUrl, "must use https"),
        (r#""a": {"url": "box.example:3773", "tokenEnv": "T"}"#, Code::InvalidUrl, "begin with"),
        (r#""a": {"url": "https://u:secret@x", "tokenEnv": "T"}"#, Code::InvalidUrl, "credentials"),
        (r#""a": {"url": "https://x/pair#token=secret", "tokenEnv": "T"}"#, Code::InvalidUrl, "no path"),
    ] {
        let error = machines(entries).unwrap_err();
        assert!(error.code == code && error.message.contains(expected), "{entries}: {error}");
        assert!(!error.message.contains("secret"), "{error}");
    }
}

#[test]
fn a_text_model_needs_a_provider_and_a_model() {
    let parse = |value: &str| Config::parse(&format!(r#"{{"textModel": {value}}}"#), &caller());
    let choice = parse(r#"{"provider": " work ", "model": "small"}"#).unwrap().text_model.unwrap();
    assert_eq!((&*choice.provider, &*choice.model), ("work", "small"));
    for value in [r#""small""#, r#"{"provider": "work"}"#, r#"{"provider": " ", "model": "small"}"#] {
        let error = parse(value).unwrap_err();
        assert!(error.code == Code::InvalidConfig && error.message.contains("textModel"), "{error}");
    }
}

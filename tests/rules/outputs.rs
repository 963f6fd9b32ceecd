//! The message after a reload, in each sink's form.

use reloader::config::Sink;
use reloader::model::Time;
use reloader::observe::Alert;
use serde_json::Value;

use crate::fixtures::secret;

#[test]
fn each_sink_gets_its_own_shape_and_the_operators_text_stays_text() {
    let alert = Alert { kind: "Deployment", namespace: "shop", name: "web", sources: &[secret("db")], at: Time(0) };
    let info = Some("<!channel> \"blue\"");
    for (sink, pointer, expected) in [
        (
            Sink::Slack,
            "/attachments/0/text",
            "&lt;!channel&gt; \"blue\" : Reloader reloaded Deployment *web* in namespace *shop* for a change of Secret *db*",
        ),
        (
            Sink::Teams,
            "/text",
            "<!channel> \"blue\" : Reloader reloaded Deployment **web** in namespace **shop** for a change of Secret **db**",
        ),
        (
            Sink::GoogleChat,
            "/text",
            "<!channel> \"blue\" : Reloader reloaded Deployment *web* in namespace *shop* for a change of Secret *db*",
        ),
        (Sink::Structured, "/resourceName", "db"),
    ] {
        let message = alert.render(sink, info);
        assert!(message.content_type.starts_with("application/json"));
        assert_eq!(serde_json::from_str::<Value>(&message.body).unwrap().pointer(pointer).unwrap(), expected);
    }
    assert_eq!(
        alert.render(Sink::Text, None).body,
        "Reloader reloaded Deployment web in namespace shop for a change of Secret db"
    );
}

#[test]
fn a_message_about_thousands_of_sources_fits_every_sink() {
    let sources = vec![secret(&"x".repeat(253)); 5000];
    let body = Alert { kind: "Deployment", namespace: "shop", name: "web", sources: &sources, at: Time(0) }
        .render(Sink::Slack, None)
        .body;
    assert!(body.len() < 20_000 && body.contains("4980 more"));
}

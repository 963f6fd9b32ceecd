//! What an alert says, and how each sink wants it written.

use serde_json::{Value, json};

use crate::config::{AlertEvent, Sink};
use crate::model::{SourceId, Time};

/// The most sources that a message names.
const MAX_SOURCES: usize = 20;
/// The most bytes of a chat message. Webex takes the least, 7,439.
const MAX_CHAT_BYTES: usize = 7000;

/// The body of a POST.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its Content-Type.
    pub content_type: &'static str,
    /// Its text.
    pub body: String,
}

impl From<Value> for Message {
    fn from(json: Value) -> Self {
        Self { content_type: "application/json; charset=UTF-8", body: json.to_string() }
    }
}

/// A reload to tell of.
#[derive(Clone, Debug)]
pub struct Alert<'a> {
    /// The workload's kind.
    pub kind: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
    /// The sources that changed. None if a notification was the reason.
    pub sources: &'a [SourceId],
    /// When it happened.
    pub at: Time,
}

impl Alert<'_> {
    /// Writes it for a sink. `info` opens the message.
    pub fn render(&self, sink: Sink, info: Option<&str>) -> Message {
        let news = News { reload: self.clone(), event: AlertEvent::Reloaded, detail: None };
        news.render(sink, info, PLAIN_RELOAD)
    }
}

/// The `event` of a structured message without `--alert-on`, which is what Stakater sends.
pub(super) const PLAIN_RELOAD: &str = "reload";

/// Something that happened to a reload.
#[derive(Clone, Debug)]
pub(crate) struct News<'a> {
    pub reload: Alert<'a>,
    pub event: AlertEvent,
    /// What changed, or what went wrong. It may hold a tenant's text.
    pub detail: Option<&'a str>,
}

impl News<'_> {
    /// Writes it for a sink. `info` opens the message, and `event` names it in a structured one.
    pub(super) fn render(&self, sink: Sink, info: Option<&str>, event: &str) -> Message {
        let is_bad = self.is_bad();
        let opening = info.map(|info| format!("{info} : ")).unwrap_or_default();
        let text = format!("{opening}{}", self.sentence(sink));
        let short = &text[..text.floor_char_boundary(MAX_CHAT_BYTES)];
        // Only Slack has colours for a plain message.
        let marked = if is_bad { format!("🔴 {short}") } else { short.to_owned() };
        match sink {
            Sink::Slack => {
                // Slack reads these three as markup, `<!channel>` among it.
                let text = short.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let attachment = json!({
                    "text": text,
                    "fallback": text,
                    "color": if is_bad { "danger" } else { "good" },
                    "author_name": "Reloader",
                    "mrkdwn_in": ["text"],
                });
                json!({"attachments": [attachment]}).into()
            }
            Sink::Teams | Sink::GoogleChat => json!({"text": marked}).into(),
            Sink::Webex => json!({"markdown": marked}).into(),
            Sink::Structured => self.fields(info, event).into(),
            Sink::Text => Message { content_type: "text/plain; charset=utf-8", body: text },
        }
    }

    fn sentence(&self, sink: Sink) -> String {
        let Alert { kind, namespace, name, .. } = self.reload;
        let workload = format!("{kind} {} in namespace {}", bold(sink, name), bold(sink, namespace));
        let cause = self.cause(sink);
        let headline = match self.event {
            AlertEvent::Reloaded => {
                format!("Reloader reloaded {workload} for {}", cause.as_deref().unwrap_or("a notification"))
            }
            AlertEvent::Completed => format!("The reload of {workload}{} completed", clause("for", cause)),
            AlertEvent::Failed => format!("{workload} needs attention{}", clause("after", cause)),
            AlertEvent::Recovered => format!("{workload} recovered{}", clause("after", cause)),
            AlertEvent::Halted => {
                let change = cause.as_deref().unwrap_or("a change");
                format!("Reloader halted {change}, for {workload} and any other workload that waits for it")
            }
            AlertEvent::RolledBack => {
                format!("Reloader rolled back {}, which broke {workload}", cause.as_deref().unwrap_or("a change"))
            }
        };
        let Some(detail) = self.detail else { return headline };
        // The reason for bad news is a sentence of its own.
        let separator = if self.is_bad() { "." } else { ":" };
        format!("{headline}{separator} {}", inert(sink, detail))
    }

    fn is_bad(&self) -> bool {
        matches!(self.event, AlertEvent::Failed | AlertEvent::Halted | AlertEvent::RolledBack)
    }

    fn named_sources(&self) -> &[SourceId] {
        &self.reload.sources[..self.reload.sources.len().min(MAX_SOURCES)]
    }

    /// `a change of Secret db`, if a source was the reason.
    fn cause(&self, sink: Sink) -> Option<String> {
        let name = |source: &SourceId| format!("{} {}", source.kind.name(), bold(sink, &source.name));
        let named: Vec<String> = self.named_sources().iter().map(name).collect();
        if named.is_empty() {
            return None;
        }
        Some(match self.reload.sources.len() - named.len() {
            0 => format!("a change of {}", named.join(", ")),
            more => format!("a change of {} and {more} more", named.join(", ")),
        })
    }

    fn fields(&self, info: Option<&str>, event: &str) -> Value {
        let Alert { kind, namespace, name, sources, at } = self.reload;
        json!({
            "event": event,
            "workloadKind": kind,
            "workloadName": name,
            "workloadNamespace": namespace,
            "resourceKind": sources.first().map(|it| it.kind.name()),
            "resourceName": sources.first().map(|it| &it.name),
            "resourceNamespace": namespace,
            "sources": self.named_sources(),
            "detail": self.detail,
            "timestamp": at.to_string(),
            "additional": info,
        })
    }
}

fn clause(preposition: &str, cause: Option<String>) -> String {
    cause.map(|cause| format!(" {preposition} {cause}")).unwrap_or_default()
}

fn bold(sink: Sink, text: &str) -> String {
    match sink {
        Sink::Slack | Sink::GoogleChat => format!("*{text}*"),
        Sink::Teams | Sink::Webex => format!("**{text}**"),
        Sink::Structured | Sink::Text => text.to_owned(),
    }
}

/// Keeps a tenant's text from being read as a mention, a tag or a disguised link, where a sink has no escapes for that.
fn inert(sink: Sink, text: &str) -> String {
    match sink {
        Sink::Teams | Sink::GoogleChat | Sink::Webex => text.replace('<', "‹").replace('>', "›").replace("](", "] ("),
        Sink::Slack | Sink::Structured | Sink::Text => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SourceKind;

    fn render(event: AlertEvent, sink: Sink, detail: &str) -> Value {
        let sources = [SourceId::new(SourceKind::Secret, "db")];
        let reload = Alert { kind: "Deployment", namespace: "shop", name: "web", sources: &sources, at: Time(0) };
        let message = News { reload, event, detail: Some(detail) }.render(sink, None, event.word());
        serde_json::from_str(&message.body).unwrap()
    }

    #[test]
    fn bad_news_is_red_in_every_chat() {
        for (event, is_red) in [
            (AlertEvent::Reloaded, false),
            (AlertEvent::Completed, false),
            (AlertEvent::Failed, true),
            (AlertEvent::Halted, true),
            (AlertEvent::Recovered, false),
        ] {
            assert_eq!(render(event, Sink::Slack, "why")["attachments"][0]["color"] == "danger", is_red);
            for (sink, field) in [(Sink::Teams, "text"), (Sink::GoogleChat, "text"), (Sink::Webex, "markdown")] {
                let body = render(event, sink, "why");
                let text = body[field].as_str().unwrap();
                assert_eq!(text.starts_with('🔴'), is_red, "{text}");
                assert!(["*web*", "*shop*", "*db*", " why"].iter().all(|word| text.contains(word)), "{text}");
            }
        }
    }

    #[test]
    fn a_tenants_text_mentions_nobody_and_fits() {
        let hostile = format!("<!channel> <users/all> <@all> [click](https://a.test) {}", "é".repeat(9000));
        for sink in [Sink::Slack, Sink::Teams, Sink::GoogleChat, Sink::Webex] {
            let body = render(AlertEvent::Failed, sink, &hostile).to_string();
            assert!(!body.contains('<') && body.contains("@all"), "{sink:?}");
            assert!(sink == Sink::Slack || (!body.contains("](") && body.len() < 7439), "{sink:?}");
        }
        assert_eq!(render(AlertEvent::Failed, Sink::Structured, &hostile)["detail"], hostile);
    }
}

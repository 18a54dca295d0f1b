use crate::pipeline::BLOCKED;
use crate::record::Reason;

pub(super) fn blocked(rule: &str, because: String, fix: impl Into<String>) -> Reason {
    Reason { rule: rule.to_owned(), verdict: BLOCKED.to_owned(), because, fix: Some(fix.into()), stage: None }
}

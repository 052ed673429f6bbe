//! What the wording of a message suggests. The phrases are data, in [`RULES`].

use crate::ErrorKind::{self, ContextOverflow, Quota, RateLimit};

/// The kind that a message is worded as. `by_type` is the kind that it would have otherwise.
pub(super) fn kind(message: &str, by_type: ErrorKind) -> Option<ErrorKind> {
    let words = normalize(message);
    let has_any = |phrases: &&[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let fits = |rule: &&Rule| rule.needs.iter().all(has_any) && !rule.unless.iter().any(has_any);
    // A rate limit can be one on long contexts.
    let is_possible = |kind: &ErrorKind| (*kind, by_type) != (ContextOverflow, RateLimit);
    RULES.iter().filter(fits).map(|rule| rule.kind).find(is_possible)
}

/// Lower case, with one space for each run of ASCII punctuation and a space at each end. So a
/// space in a phrase stands for the edge of a word.
pub(super) fn normalize(message: &str) -> String {
    /// A server gives its reason first. What follows in a long message is a dump or a page.
    const MOST_CHARS: usize = 8192;

    let mut words = String::from(" ");
    for char in message.chars().take(MOST_CHARS).chain([' ']) {
        if char.is_ascii_alphanumeric() || !char.is_ascii() {
            words.push(char.to_ascii_lowercase());
        } else if !words.ends_with(' ') {
            words.push(' ');
        }
    }
    words
}

/// A message fits if it has a phrase from each list of `needs`, and none from those of `unless`.
struct Rule {
    kind: ErrorKind,
    needs: &'static [&'static [&'static str]],
    unless: &'static [&'static [&'static str]],
}

/// The first rule that fits decides.
const RULES: &[Rule] = &[
    Rule { kind: Quota, needs: &[NO_CREDIT], unless: &[] },
    Rule { kind: ContextOverflow, needs: &[TOO_LONG], unless: &[] },
    Rule { kind: ContextOverflow, needs: &[CONTEXT, PASSED], unless: &[] },
    Rule { kind: Quota, needs: &[ALLOWANCE, USED_UP], unless: &[SHORT_WINDOW, OTHER_BUDGET] },
    // Servers use these words for their rate limits too.
    Rule { kind: Quota, needs: &[QUOTA, USED_UP], unless: &[SHORT_WINDOW, RATE] },
];

#[rustfmt::skip]
const NO_CREDIT: &[&str] = &[
    "insufficient balance", "insufficient account balance", "insufficient credit",
    "insufficient funds", "balance is insufficient", "balance is too low", "balance too low",
    "not enough balance", "not enough credit", "out of credit", "no credits", "more credits",
    "can only afford", "in arrears", "pre consume", "pre deduct", "reserve credit",
    "余额不足", "餘額不足", "额度不足", "額度不足", "积分不足", "预扣费", "欠费", "请充值", "无可用资源包",
];

#[rustfmt::skip]
const TOO_LONG: &[&str] = &[
    "prompt is too long", "prompt too long", "input is too long", "input too long",
    "context is too long", "context too long", "maximum prompt length",
    "exceeded model token limit", "range of input length", "too many input tokens",
    "输入过长", "输入超长", "prompt 超长",
];

#[rustfmt::skip]
const CONTEXT: &[&str] = &[
    "context window", "context length", "context size", "context limit", "maximum context",
    "max context", "input length", "prompt length", "input token count", "input token length",
    "input tokens exceed", "maximum model length", "上下文", "输入长度",
];

#[rustfmt::skip]
const PASSED: &[&str] = &[
    "exceed", " too ", "maximum", " limit", "larger", "longer", "greater", "overflow", " is full",
    "超", "过长",
];

#[rustfmt::skip]
const ALLOWANCE: &[&str] = &[
    "usage limit", "usage cap", " spend ", " spending ", " budget ", " allowance", "cost limit",
    "billing cycle", "billing period", "billing limit", "billing hard limit", "credit limit",
    " key limit", " monthly ", " weekly ", " daily ", " per day ", " per month ", " hour limit",
    "session limit", "extra usage",
    "使用上限", "使用限额", "用量上限", "消费上限", "消费限额", "预算", "余额", "每日", "今日", "每周", "每月", "本月",
];

#[rustfmt::skip]
const QUOTA: &[&str] = &[
    " quota ", " quotas ", " credit ", " credits ", " balance ", " plan limit", " plan s limit",
    "subscription limit", " free tier ", "hit your limit",
    "额度", "額度", "配额", "限额", "套餐", "用量", "积分",
];

#[rustfmt::skip]
const USED_UP: &[&str] = &[
    "exceed", "exhaust", " reached ", " hit ", "used up", "used all", "deplet", "insufficient",
    "not enough", " out of ", "too low", " over your ", " over budget ", " no remaining ",
    "cannot be reserved", "could not be reserved",
    "用尽", "用盡", "用完", "耗尽", "不足", "超出", "超过", "超限", "已达", "达到",
];

/// A limit that lifts within a minute.
#[rustfmt::skip]
const SHORT_WINDOW: &[&str] = &[
    "per min", "perminute", "per sec", " a minute ", " a second ", " rpm ", " tpm ", " itpm ",
    " otpm ", " rps ", " qps ", " qpm ", "concurren", "parallel request",
    "每分钟", "每秒", "分钟内", "并发", "频率", "频繁", "速率",
];

#[rustfmt::skip]
const RATE: &[&str] = &[
    "rate limit", "rate quota", "request rate", "too many requests", "throttl", "slow down",
    " seconds ", " shortly ", "retry in ", "check quota", "allocated quota", "限流",
];

/// Budgets that are not money.
#[rustfmt::skip]
const OTHER_BUDGET: &[&str] = &[
    "budget tokens", "thinking budget", "reasoning budget", "task budget", "retry budget",
    "time budget", "context budget", "思考预算",
];

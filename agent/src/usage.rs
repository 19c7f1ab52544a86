//! A model's account.

/// What a model has been asked, and has cost.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Usage {
    /// Requests that were sent, retries among them.
    pub calls: u64,
    /// Those that brought no answer.
    pub failed: u64,
    /// Answers that named no tool on offer.
    pub invalid: u64,
    /// Tokens in, as the endpoint counts them.
    pub prompt_tokens: u64,
    /// Tokens out.
    pub completion_tokens: u64,
    /// The most tokens that one answer may have.
    pub output_cap: u32,
    /// Time spent waiting.
    pub seconds: f64,
}

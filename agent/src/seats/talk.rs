//! A conversation with a model, which answers in words or calls tools by their own names.

use futures::StreamExt;
use genai::chat::{
    self, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ToolCall, ToolResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::model::root_cause;
use super::{Model, SeatError};

/// An endpoint that ignores the cap on tokens is cut off here.
const ANSWER_BYTES_MAX: usize = 1 << 20;
const CUT_SHORT: &str = "the answer was cut short, or the endpoint does not stream";

/// A tool, as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// What it does.
    pub about: String,
    /// The JSON schema of its arguments.
    pub schema: Value,
}

/// A model's call of a [`Function`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The model's id for it.
    pub id: String,
    /// The function.
    pub name: String,
    /// Whatever the model gave it.
    pub arguments: Value,
}

/// One part of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Turn {
    /// Standing instructions.
    System(String),
    /// What the model is asked.
    Asked(String),
    /// What it said.
    Said(String),
    /// What it called.
    Called(Vec<Call>),
    /// What came of the call with this id.
    Result(String, String),
}

/// What a request brought, even if it then failed.
#[derive(Debug, Default)]
pub struct Answer {
    /// Its words.
    pub text: String,
    /// Its calls.
    pub calls: Vec<Call>,
    /// Tokens in and out, if the endpoint has counted them.
    pub tokens: Option<[u64; 2]>,
    /// Whether it ended at the cap on tokens.
    pub is_capped: bool,
    /// Why it is not whole.
    pub failure: Option<SeatError>,
}

impl Answer {
    fn finish(&mut self, end: chat::StreamEnd) {
        let call = |call: &ToolCall| Call {
            id: call.call_id.clone(),
            name: call.fn_name.clone(),
            arguments: call.fn_arguments.clone(),
        };
        self.calls = end.captured_tool_calls().into_iter().flatten().map(call).collect();
        self.is_capped = matches!(end.captured_stop_reason, Some(chat::StopReason::MaxTokens(_)));
        let usage = end.captured_usage.and_then(|it| it.prompt_tokens.zip(it.completion_tokens));
        self.tokens = usage.map(|usage| <[i32; 2]>::from(usage).map(|count| count.max(0) as u64));
    }
}

impl Model {
    /// Makes one request, with no retry, and gives `hear` the words as they come.
    pub fn talk(
        &self,
        turns: &[Turn],
        functions: &[Function],
        tokens_max: u32,
        hear: &mut dyn FnMut(&str),
    ) -> Answer {
        let tool = |function: &Function| {
            chat::Tool::new(function.name.clone())
                .with_description(&function.about)
                .with_schema(function.schema.clone())
        };
        let mut request = ChatRequest::new(turns.iter().map(message).collect());
        request.tools = (!functions.is_empty()).then(|| functions.iter().map(tool).collect());
        let options = ChatOptions::default().with_max_tokens(tokens_max);
        let options = options.with_capture_usage(true).with_capture_tool_calls(true);
        // The last word is held back, since it may be the start of a key that an endpoint echoes.
        let (mut answer, mut heard) = (Answer::default(), 0);
        let streaming = async {
            let response =
                self.client.exec_chat_stream(self.target.clone(), request, Some(&options)).await;
            let mut stream = response.map_err(|error| self.explain(&error))?.stream;
            while answer.text.len() <= ANSWER_BYTES_MAX {
                let event = tokio::time::timeout(self.endpoint.timeout, stream.next()).await;
                match event.map_err(|_| "the model has gone silent".to_owned())? {
                    Some(Ok(ChatStreamEvent::Chunk(chunk))) => {
                        let whole =
                            chunk.content.rfind([' ', '\n']).map(|at| answer.text.len() + at + 1);
                        answer.text += &chunk.content;
                        if let Some(end) = whole {
                            hear(&self.redact(&answer.text[heard..end]));
                            heard = end;
                        }
                    }
                    Some(Ok(ChatStreamEvent::End(end))) => {
                        answer.finish(end);
                        return Ok(());
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return Err(self.explain(&error)),
                    None => return Err(CUT_SHORT.into()),
                }
            }
            Err("the answer is over 1 MiB".to_owned())
        };
        let ended = self.unless_halted(streaming).unwrap_or(Err("it was stopped".into()));
        hear(&self.redact(&answer.text[heard..]));
        Answer { text: self.redact(&answer.text), failure: ended.err().map(SeatError), ..answer }
    }

    fn explain(&self, error: &genai::Error) -> String {
        let cause: &(dyn std::error::Error + 'static) = match error {
            genai::Error::WebStream { error, .. } => &**error,
            other => other,
        };
        let why = match cause.downcast_ref() {
            Some(genai::Error::HttpError { status, body, .. }) => {
                format!("the endpoint answered {status}: {body}")
            }
            _ => root_cause(cause).to_string(),
        };
        self.shown(&why)
    }
}

fn message(turn: &Turn) -> ChatMessage {
    let call = |call: &Call| ToolCall {
        call_id: call.id.clone(),
        fn_name: call.name.clone(),
        fn_arguments: call.arguments.clone(),
        thought_signatures: None,
    };
    match turn {
        Turn::System(text) => ChatMessage::system(text),
        Turn::Asked(text) => ChatMessage::user(text),
        Turn::Said(text) => ChatMessage::assistant(text),
        Turn::Called(calls) => Vec::from_iter(calls.iter().map(call)).into(),
        Turn::Result(id, text) => ToolResponse::new(id, text).into(),
    }
}

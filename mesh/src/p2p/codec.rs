//! A frame on a libp2p stream: its length in four big-endian bytes, then the frame.

use std::io::{Error, Result};

use creatura_ledger::{Blob, Flaw};
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{StreamProtocol as Protocol, request_response};

use crate::FRAME_BYTES_MAX;

/// A bad frame is a value, not an I/O error, so that the protocol gets to count it.
pub(super) type Frame = std::result::Result<Blob, Flaw>;

#[derive(Clone)]
pub(super) struct Frames {
    pub(super) request_bytes_max: usize,
}

async fn read(stream: &mut (impl AsyncRead + Unpin), bytes_max: usize) -> Result<Frame> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await?;
    let length = u32::from_be_bytes(length) as usize;
    if length > bytes_max {
        return Ok(Err(Flaw::Oversized));
    }
    // Memory is taken as bytes arrive, not as they are promised.
    let mut frame = Vec::new();
    stream.take(length as u64).read_to_end(&mut frame).await?;
    Ok(if frame.len() == length { Ok(frame.into()) } else { Err(Flaw::Malformed) })
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), frame: Frame) -> Result<()> {
    let frame = frame.map_err(Error::other)?;
    let length = u32::try_from(frame.len()).map_err(Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), &frame[..]].concat()).await
}

impl request_response::Codec for Frames {
    type Protocol = Protocol;
    type Request = Frame;
    type Response = Frame;

    async fn read_request<T>(&mut self, _: &Protocol, stream: &mut T) -> Result<Frame>
    where
        T: AsyncRead + Unpin + Send,
    {
        read(stream, self.request_bytes_max).await
    }

    async fn read_response<T>(&mut self, _: &Protocol, stream: &mut T) -> Result<Frame>
    where
        T: AsyncRead + Unpin + Send,
    {
        read(stream, FRAME_BYTES_MAX).await
    }

    async fn write_request<T>(&mut self, _: &Protocol, stream: &mut T, frame: Frame) -> Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        write(stream, frame).await
    }

    async fn write_response<T>(&mut self, _: &Protocol, stream: &mut T, frame: Frame) -> Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        write(stream, frame).await
    }
}

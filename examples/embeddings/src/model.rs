//! A sentence-transformers BERT on candle. It knows nothing of tokio or of the attribute.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, DTYPE};
use hf_hub::{HFClient, split_id};
use tokenizers::{Tokenizer, TruncationParams};

pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub type Tokens = Vec<u32>;
pub type Vector = Vec<f32>;

pub struct Model {
    tokenizer: Tokenizer,
    bert: BertModel,
}

impl Model {
    /// `source` is a folder, or else the name of a model on huggingface.co.
    pub async fn load(source: &str) -> anyhow::Result<Self> {
        let config = serde_json::from_slice(&read(source, "config.json").await?);
        let config = config.context("config.json does not describe a BERT model")?;
        let max_tokens = max_tokens(&read(source, "sentence_bert_config.json").await?);
        let max_tokens = max_tokens.context("sentence_bert_config.json gives no max_seq_length")?;
        let tokenizer = tokenizer(&read(source, "tokenizer.json").await?, max_tokens);
        let tokenizer = tokenizer.map_err(|error| anyhow!("tokenizer.json is invalid: {error}"))?;
        let weights = read(source, "model.safetensors").await?;
        let bert = VarBuilder::from_buffered_safetensors(weights, DTYPE, &Device::Cpu)
            .and_then(|weights| BertModel::load(weights, &config))
            .context("model.safetensors does not hold the model's weights")?;
        Ok(Self { tokenizer, bert })
    }

    pub fn tokenize(&self, text: &str) -> anyhow::Result<Tokens> {
        let encoding = self.tokenizer.encode_fast(text, true);
        Ok(encoding
            .map_err(anyhow::Error::from_boxed)?
            .get_ids()
            .to_vec())
    }

    /// One pass of the model, which gives a vector of length 1 for each text. Every text is padded
    /// to the longest, and padding costs as much to compute as real tokens do.
    pub fn embed(&self, texts: &[Tokens]) -> candle_core::Result<Vec<Vector>> {
        let longest = texts.iter().map(Vec::len).max().unwrap_or(0);
        let (mut ids, mut mask) = (Vec::new(), Vec::new());
        for tokens in texts {
            ids.extend((0..longest).map(|at| tokens.get(at).copied().unwrap_or(0)));
            mask.extend((0..longest).map(|at| f32::from(at < tokens.len())));
        }
        let ids = Tensor::from_vec(ids, (texts.len(), longest), &Device::Cpu)?;
        let mask = Tensor::from_vec(mask, ids.shape(), &Device::Cpu)?;
        let states = self.bert.forward(&ids, &ids.zeros_like()?, Some(&mask))?;

        // The sum over the real tokens points the same way as their mean.
        let sums = mask.unsqueeze(1)?.matmul(&states)?.squeeze(1)?;
        let lengths = sums.sqr()?.sum_keepdim(1)?.sqrt()?;
        sums.broadcast_div(&lengths)?.to_vec2()
    }
}

/// The length at which the model asks for texts to be cut.
fn max_tokens(json: &[u8]) -> anyhow::Result<usize> {
    let mut config: serde_json::Map<_, _> = serde_json::from_slice(json)?;
    let length = config.remove("max_seq_length").unwrap_or_default();
    Ok(serde_json::from_value(length)?)
}

fn tokenizer(json: &[u8], max_tokens: usize) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_bytes(json)?;
    // The file asks for every text to be padded to 128 tokens.
    tokenizer.with_padding(None);
    tokenizer.with_truncation(Some(TruncationParams {
        max_length: max_tokens,
        ..TruncationParams::default()
    }))?;
    Ok(tokenizer)
}

async fn read(source: &str, file: &str) -> anyhow::Result<Vec<u8>> {
    let path = if Path::new(source).is_dir() {
        Path::new(source).join(file)
    } else {
        let path = download(source, file).await;
        path.with_context(|| {
            format!("{source} is not a folder, and its {file} cannot be downloaded")
        })?
    };
    fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

async fn download(model: &str, file: &str) -> hf_hub::HFResult<PathBuf> {
    let (owner, name) = split_id(model);
    let repository = HFClient::new()?.model(owner, name);
    repository.download_file().filename(file).send().await
}

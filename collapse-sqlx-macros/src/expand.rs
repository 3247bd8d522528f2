//! The rewrite. In sketch,
//!
//! ```text
//! async fn user(&self, id: i64) -> R { query_as(TEXT).bind(id).fetch_one(&self.pool).await }
//! ```
//!
//! becomes
//!
//! ```text
//! async fn user(&self, id: i64) -> R {
//!     #[request_collapser(batch = |keys| call.batch(keys), scope = call.scope(), .., OPTIONS)]
//!     async fn collapsed(call: Arc<Call>, key: Key) -> Answer { call.body(key).await }
//!
//!     Bound::new(query_as(TEXT)).bind(id).on(&self.pool, &SITE, collapsed).fetch_one().await
//! }
//! ```
//!
//! A query stays one expression, so its temporaries live as long as they did.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, FnArg, ImplItemFn, Item, Macro, Result, Signature, Stmt, Token};

use crate::options::Options;
use crate::query::{Checked, Kind, Query, Source, ungrouped};
use crate::statement::Statement;

/// Generates code whose locals the user's code cannot see, and whose errors point at `$at`.
macro_rules! code {
    ($at:expr => $($tokens:tt)*) => {
        quote::quote_spanned!(Span::mixed_site().located_at($at)=> $($tokens)*)
    };
}

pub(crate) fn function(options: &Options, mut function: ImplItemFn) -> Result<TokenStream> {
    let private = match &options.library {
        Some(path) => quote!(#path::__private),
        None => quote!(::collapse_sqlx::__private),
    };
    let prelude = prelude(options, &function.sig, &private);
    let body = async_body(&mut function);
    let mut rewriter = Rewriter {
        private,
        collapsed: 0,
        refused: Vec::new(),
        left_alone: None,
    };
    rewriter.visit_block_mut(body);
    body.stmts.insert(0, Stmt::Item(Item::Verbatim(prelude)));

    let all = rewriter.refused.into_iter().reduce(|mut all, error| {
        all.combine(error);
        all
    });
    match all {
        Some(errors) => Err(errors),
        None if rewriter.collapsed > 0 => Ok(function.into_token_stream()),
        None => Err(rewriter.left_alone.unwrap_or_else(|| {
            let message = "`#[sql_collapser]` finds no query in this function; write it here as one \
                expression, such as `sqlx::query_as(\"SELECT ..\").bind(id).fetch_one(pool)`";
            Error::new(function.sig.ident.span(), message)
        })),
    }
}

/// The block that runs when the call is polled. `#[async_trait]` leaves it in a `Box::pin(..)`.
fn async_body(function: &mut ImplItemFn) -> &mut Block {
    fn in_tail(block: &mut Block) -> Option<&mut Block> {
        let Stmt::Expr(tail, None) = block.stmts.last_mut()? else {
            return None;
        };
        let future = match tail {
            Expr::Call(call) => call.args.first_mut()?,
            tail => tail,
        };
        match future {
            Expr::Async(future) => Some(&mut future.block),
            _ => None,
        }
    }
    if function.sig.asyncness.is_none() && in_tail(&mut function.block).is_some() {
        return in_tail(&mut function.block).expect("it was just found");
    }
    &mut function.block
}

/// What goes before the body: the inner function, and `partition`, which holds the value that callers
/// must agree on, or `None` if `when` is false.
///
/// The inner function cannot see the arguments, and by the time of a query the body may have moved
/// them. So an option that reads one is evaluated before the body. Any other reads the surroundings,
/// and is evaluated at the query.
fn prelude(options: &Options, signature: &Signature, private: &TokenStream) -> TokenStream {
    let at = Span::call_site();
    let mut forwarded = options.forwarded.clone();
    let mut is_batched = quote!(true);
    match &options.when {
        Some(when) if reads_arguments(when, signature) => is_batched = when.to_token_stream(),
        Some(when) => forwarded.push(quote!(when = #when)),
        None => {}
    }
    let mut partition = quote!(());
    match &options.partition_by {
        Some((_, value)) if reads_arguments(value, signature) => {
            partition = code!(value.span()=> (#value).to_owned());
        }
        Some((name, value)) => forwarded.push(quote!(#name = #value)),
        None => {}
    }

    // The runtime knows this function's name, and leaves it out of the default `name`.
    code!(at=>
        #[#private::runtime::request_collapser(
            crate = #private::runtime,
            batch = |keys| call.batch(keys),
            positional,
            key = key,
            context(call),
            scope = call.scope(),
            #(#forwarded),*
        )]
        async fn __collapsed_query<__Partition: #private::Partition>(
            call: ::std::sync::Arc<#private::Call>,
            key: #private::Key,
            partition: __Partition,
        ) -> #private::Answer {
            call.body(key, partition).await
        }
        let partition = match #is_batched {
            true => ::core::option::Option::Some(#partition),
            false => ::core::option::Option::None,
        };
    )
}

/// Whether `expr` has a name that an argument binds, even inside a macro or a format string.
fn reads_arguments(expr: &Expr, signature: &Signature) -> bool {
    fn words(tokens: TokenStream) -> Vec<String> {
        let words = tokens.into_iter().flat_map(|token| match token {
            TokenTree::Group(group) => words(group.stream()),
            TokenTree::Punct(_) => Vec::new(),
            token => {
                let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
                let text = token.to_string();
                let words = text.split(is_separator).filter(|word| !word.is_empty());
                words.map(str::to_owned).collect()
            }
        });
        words.collect()
    }
    let used = words(expr.to_token_stream());
    let mut names = signature.inputs.iter().flat_map(|input| match input {
        FnArg::Receiver(_) => vec!["self".to_owned()],
        FnArg::Typed(typed) => words(typed.pat.to_token_stream()),
    });
    names.any(|name| used.contains(&name))
}

struct Rewriter {
    private: TokenStream,
    collapsed: usize,
    refused: Vec<Error>,
    /// Why the first query that was left as it is was. That is an error only if no other is collapsed.
    left_alone: Option<Error>,
}

impl VisitMut for Rewriter {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        match Query::recognise(expr) {
            Some(Ok(query)) => match Statement::read(&query.text.value(), query.value_count()) {
                Ok(statement) => {
                    *expr = Expr::Verbatim(self.query(&query, &statement));
                    self.collapsed += 1;
                }
                Err(reason) => self.refused.push(Error::new(query.text.span(), reason)),
            },
            Some(Err(reason)) => _ = self.left_alone.get_or_insert(reason),
            None => {}
        }
    }

    /// Finds the queries in a macro that takes expressions, such as `try_join!`.
    fn visit_macro_mut(&mut self, invocation: &mut Macro) {
        let parser = Punctuated::<Expr, Token![,]>::parse_terminated;
        if let Ok(mut arguments) = invocation.parse_body_with(parser) {
            let before = self.collapsed;
            arguments
                .iter_mut()
                .for_each(|argument| self.visit_expr_mut(argument));
            if self.collapsed > before {
                invocation.tokens = arguments.into_token_stream();
            }
        }
    }

    /// A nested function is not part of the body.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}

impl Rewriter {
    fn query(&self, query: &Query, statement: &Statement) -> TokenStream {
        let private = &self.private;
        let mut bound = match &query.source {
            Source::Function { call, .. } => code!(call.span()=> #private::Bound::new(#call)),
            Source::Checked(checked) => self.checked(checked),
        };
        for step in &query.steps {
            let (method, types, argument) = (&step.method, &step.turbofish, &step.args[0]);
            bound.extend(match method == "bind" {
                true => code!(method.span()=>
                    .bind(#private::BatchableValue::check(#argument), |query, value| query.#method #types(value))
                ),
                false => code!(method.span()=> .map(|query| query.#method #types(#argument))),
            });
        }

        let (fetch, pool) = (&query.fetch.method, &query.fetch.args[0]);
        let (at, site) = (fetch.span(), self.site(query, statement));
        let engine = code!(at=> #private::Engine::new(&partition, __collapsed_query));
        let fetch = match query.kind() {
            Some(Kind::As | Kind::Scalar) => code!(at=> #fetch()),
            Some(Kind::Plain) | None => {
                code!(at=> consume(|query, executor| query.#fetch(executor)))
            }
        };
        code!(at=> #bound.on(#private::CollapsedPool::pool(#pool, || ()), #site, #engine).#fetch)
    }

    /// The macro as it was written, so that an entry in `.sqlx` still fits, with each value evaluated
    /// first. sqlx also takes each by reference, and skips its type check for one with an `as`.
    fn checked(&self, checked: &Checked) -> TokenStream {
        let Checked {
            invocation,
            row,
            literals,
            values,
        } = checked;
        let private = &self.private;
        let (mut bindings, mut arguments, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for (index, value) in values.iter().enumerate() {
            let at = value.span();
            let name = format_ident!("value{index}", span = Span::mixed_site().located_at(at));
            let (value, cast) = match ungrouped(value) {
                Expr::Cast(cast) if matches!(*cast.ty, syn::Type::Infer(_)) => {
                    (&*cast.expr, quote!(as _))
                }
                Expr::Cast(_) => (value, quote!(as _)),
                _ => (value, quote!()),
            };
            bindings.push(code!(at=> let #name = &(#value);));
            arguments.push(code!(at=> *#name #cast));
            notes.push(code!(at=> .note(#private::BatchableValue::check(#name))));
        }
        let row = row.iter();
        let mut invocation = invocation.clone();
        invocation.tokens = quote!(#(#row,)* #literals #(, #arguments)*);
        code!(invocation.span()=> ({
            #(#bindings)*
            #private::Bound::new(#invocation) #(#notes)*
        }))
    }

    fn site(&self, query: &Query, statement: &Statement) -> TokenStream {
        let (private, text, end) = (&self.private, &query.text, statement.end);
        let placeholders = statement.placeholders.iter().map(|(place, number)| {
            let (start, end) = (place.start, place.end);
            quote!((#start..#end, #number))
        });
        let takes_first_row = query.fetch.method != "fetch_all";
        let shows_columns = matches!(query.kind(), Some(Kind::Plain | Kind::As));
        code!(Span::call_site()=> {
            static SITE: #private::Site = #private::Site::new(#private::Statement {
                text: #text,
                end: #end,
                placeholders: &[#(#placeholders),*],
                takes_first_row: #takes_first_row,
                shows_columns: #shows_columns,
            });
            &SITE
        })
    }
}

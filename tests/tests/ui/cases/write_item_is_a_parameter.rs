use collapse_runtime::write_collapser;

#[write_collapser(batch = "send_all", independent)]
async fn send<T: ToString>(message: T) {
    println!("{}", message.to_string());
}

async fn send_all<T: ToString>(_: &[T]) {}

fn main() {}

-- Runs on SQLite and on PostgreSQL. The tables are temporary, so each connection has its own copy
-- and nothing is left behind, however the program ends.
CREATE TEMP TABLE numbers AS
WITH RECURSIVE up (n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM up WHERE n < 20000)
SELECT n FROM up;

CREATE TEMP TABLE customers (id BIGINT PRIMARY KEY, name TEXT NOT NULL);
INSERT INTO customers SELECT n, 'customer ' || n FROM numbers WHERE n <= 2000;

-- Every 50th product has been withdrawn, so some orders have none.
CREATE TEMP TABLE products (id BIGINT PRIMARY KEY, name TEXT NOT NULL);
INSERT INTO products SELECT n, 'product ' || n FROM numbers WHERE n % 50 <> 0;

-- A customer has from none to ten orders. A quarter of all orders are for 25 bestsellers.
CREATE TEMP TABLE orders (id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, product_id BIGINT NOT NULL);
INSERT INTO orders
SELECT n, (n + 9) / 10, CASE WHEN n % 4 = 0 THEN n % 25 ELSE n * 7919 % 20000 END + 1
FROM numbers WHERE (n - 1) % 10 < (n + 9) / 10 % 11;
CREATE INDEX orders_by_customer ON orders (customer_id, id);

ANALYZE customers;
ANALYZE products;
ANALYZE orders;

CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE DOMAIN age AS int NOT NULL CHECK (VALUE >= 0);
CREATE TYPE pair AS (a int8, b int8);

CREATE TABLE users (
    id int8 PRIMARY KEY,
    name text NOT NULL,
    mail citext NOT NULL UNIQUE,
    nickname text,
    code char(6) NOT NULL,
    mood mood NOT NULL,
    age age,
    token uuid NOT NULL,
    profile jsonb NOT NULL,
    joined timestamptz NOT NULL,
    boss int8
);
INSERT INTO users
SELECT i, 'user ' || i, 'User' || i || '@example.com', CASE WHEN i % 3 > 0 THEN 'nick ' || i % 7 END,
    'c' || i % 9, (enum_range(NULL::mood))[1 + i % 3], 20 + i % 5, lpad(to_hex(i), 32, '0')::uuid,
    jsonb_build_object('level', i % 4), to_timestamp(i * 40000), nullif(i / 3, 0)
FROM generate_series(1, 30) i;

CREATE TABLE posts (id int8 PRIMARY KEY, author int8 NOT NULL, name text NOT NULL, score int8 NOT NULL);
INSERT INTO posts SELECT i, 1 + i * i % 23, 'post ' || i, i * 37 % 11 FROM generate_series(1, 200) i;
CREATE INDEX ON posts (author);

CREATE VIEW good_posts AS SELECT * FROM posts WHERE score > 4;
CREATE FUNCTION post_count(int8) RETURNS int8 STABLE LANGUAGE sql
    AS 'SELECT count(*) FROM posts WHERE author = $1';

CREATE SEQUENCE tickets;
CREATE VIEW next_ticket AS SELECT nextval('tickets') AS ticket;
CREATE VIEW locked_users AS SELECT * FROM users FOR UPDATE;
CREATE TABLE visits (id int8 GENERATED ALWAYS AS IDENTITY, who int8);
CREATE FUNCTION visit(int8) RETURNS int8 LANGUAGE sql AS 'INSERT INTO visits (who) VALUES ($1) RETURNING id';

ANALYZE;

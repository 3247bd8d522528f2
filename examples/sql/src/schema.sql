CREATE TABLE authors (id bigint PRIMARY KEY, name text NOT NULL);
CREATE TABLE posts (id bigint PRIMARY KEY, author bigint NOT NULL, title text NOT NULL, is_draft boolean NOT NULL);
CREATE INDEX ON posts (author, id);

INSERT INTO authors SELECT i, 'Author ' || i FROM generate_series(1, 2000) i;
INSERT INTO posts SELECT i, 1 + i * 7 % 1900, 'Post ' || i, i % 11 = 0 FROM generate_series(1, 40000) i;
ANALYZE;

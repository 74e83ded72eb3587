CREATE TABLE {erased} (
    phone_digest text PRIMARY KEY,
    erased_at timestamptz NOT NULL DEFAULT now()
);

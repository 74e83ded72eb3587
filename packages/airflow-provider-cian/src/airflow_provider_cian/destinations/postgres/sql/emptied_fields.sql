-- Fields that changed in some record, and have a value in none of the staged ones.
SELECT unnest(changed_fields) FROM {differences}
EXCEPT
SELECT jsonb_object_keys(jsonb_strip_nulls(to_jsonb(staged))) FROM {staged} AS staged

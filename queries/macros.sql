-- Expressions that several packs need. A macro may call those above it.

CREATE OR REPLACE MACRO in_period(start_us) AS
    start_us >= getvariable('since_us') AND start_us < getvariable('until_us');

-- A report's service and version are NULL for all.
CREATE OR REPLACE MACRO is_chosen(service, version) AS
    (getvariable('service') IS NULL OR service = getvariable('service'))
    AND (getvariable('version') IS NULL OR version = getvariable('version'));

-- A report on what runs now leaves out a service's calls from before its last change point, but for those of a
-- route and model that have not had their turn since. The lists are NULL in any other report.
CREATE OR REPLACE MACRO change_us(service) AS
    getvariable('change_times_us')[list_position(getvariable('changed_services'), service)];
CREATE OR REPLACE MACRO is_running(service, route, model, start_us) AS
    coalesce(start_us >= change_us(service), TRUE) OR list_position(
        getvariable('dormant_routes'), service || '|' || coalesce(route, '') || '|' || coalesce(model, '')
    ) IS NOT NULL;

CREATE OR REPLACE MACRO is_selected_call(service, version, route, model, start_us) AS
    is_chosen(service, version) AND in_period(start_us) AND is_running(service, route, model, start_us);

-- The cost of a prompt's input. From its start, it is read up to `read_end`, written at the long TTL up to
-- `long_end`, written at the short TTL up to `write_end`, and plain input after that. A price that is not
-- needed may be unknown.
CREATE OR REPLACE MACRO prompt_cost(
    tokens, read_end, long_end, write_end, input_price, read_price, long_write_price, write_price
) AS
    CASE WHEN read_end > 0 THEN read_end * read_price ELSE 0 END
    + CASE WHEN long_end > read_end THEN (long_end - read_end) * long_write_price ELSE 0 END
    + greatest(write_end - greatest(read_end, long_end), 0) * write_price
    + (tokens - greatest(read_end, write_end)) * input_price;

-- What a prompt's audio adds to `prompt_cost`. No response says where the audio lies, so it is taken to come last.
CREATE OR REPLACE MACRO audio_in_read(tokens, read_end, audio_tokens) AS greatest(read_end - (tokens - audio_tokens), 0);
CREATE OR REPLACE MACRO audio_surcharge(tokens, read_end, audio_tokens, unread_audio_usd, audio_saving_price) AS
    coalesce(unread_audio_usd - audio_in_read(tokens, read_end, audio_tokens) * audio_saving_price, 0);

-- What a call counts for in the sample and in thresholds. With no price, a million unread tokens stand for a dollar.
CREATE OR REPLACE MACRO call_cost(billed_usd, unread_tokens) AS coalesce(billed_usd, unread_tokens / 1e6, 0);

-- The fingerprint's hashes have 48 bits, so that a sum of them can name a prefix. This shortens `hash()` alike.
CREATE OR REPLACE MACRO short_hash(long_hash) AS CAST(long_hash >> 16 AS BIGINT);

-- Calls share a cache only within one scope. `partition_hash` covers the request's cache key.
CREATE OR REPLACE MACRO cache_scope(host, region, workspace, upstream, account, partition_hash) AS
    short_hash(hash(
        coalesce(host, ''), coalesce(region, ''), coalesce(workspace, ''), coalesce(upstream, ''),
        coalesce(account, ''), coalesce(partition_hash, 0)
    ));

-- Each of the three covers the settings of the sections before it too.
CREATE OR REPLACE MACRO section_settings(section, tools_settings, system_settings, message_settings) AS
    CASE section WHEN 'tools' THEN tools_settings WHEN 'system' THEN system_settings ELSE message_settings END;

CREATE OR REPLACE MACRO seconds(microseconds) AS microseconds / 1e6;
CREATE OR REPLACE MACRO day_of(start_us) AS start_us // 86400000000;
CREATE OR REPLACE MACRO to_the_millisecond(duration_s) AS round(duration_s, 3);

-- The parts of a packed place, and the flags that are needed before `all_positions` decodes the rest.
CREATE OR REPLACE MACRO section_of(place) AS
    CASE place % 10 WHEN 0 THEN 'tools' WHEN 1 THEN 'system' ELSE 'messages' END;
CREATE OR REPLACE MACRO item_of(place) AS place // 10 % 1000000;
CREATE OR REPLACE MACRO block_of(place) AS place // 10000000 % 10000;
CREATE OR REPLACE MACRO byte_of(place) AS place // 100000000000;
CREATE OR REPLACE MACRO has_head_end_flag(flags) AS flags & 8 <> 0;
CREATE OR REPLACE MACRO head_bytes_of(sizes, all_flags) AS
    coalesce(sizes[list_position(list_transform(all_flags, lambda it: has_head_end_flag(it)), TRUE)], 0);
CREATE OR REPLACE MACRO opening_bytes_of(sizes, all_flags) AS
    sizes[-list_position(list_reverse(list_transform(all_flags, lambda it: it & 1024 <> 0)), TRUE)];
CREATE OR REPLACE MACRO has_breakpoint_flag(flags) AS flags & 1 <> 0;
CREATE OR REPLACE MACRO has_long_ttl_flag(flags) AS flags & 2 <> 0;
CREATE OR REPLACE MACRO is_long_breakpoint(flags) AS has_breakpoint_flag(flags) AND has_long_ttl_flag(flags);
CREATE OR REPLACE MACRO is_short_breakpoint(flags) AS has_breakpoint_flag(flags) AND NOT has_long_ttl_flag(flags);

-- A place as users see it: `system[0]`, or just `tools` for a whole section.
CREATE OR REPLACE MACRO place_path(section, item) AS section || coalesce('[' || CAST(item AS VARCHAR) || ']', '');
-- Only a message has blocks within it.
CREATE OR REPLACE MACRO message_block(section, block) AS CASE WHEN section = 'messages' THEN block END;
CREATE OR REPLACE MACRO section_number(section) AS list_position(['tools', 'system', 'messages'], section);

-- How many different hashes a tool can have.
CREATE OR REPLACE MACRO tool_hash_range() AS 16777216;

-- A number from 0 up to 1 that is random across calls, and the same for a call on every run and database.
CREATE OR REPLACE MACRO lot_of(call_key) AS call_key % 1000 / 1000;

-- Consecutive numbers to ones in no order, by three arbitrary primes. `hash()` would differ between databases.
CREATE OR REPLACE MACRO scrambled(n) AS (n * n * 7919 + 4999) % 10007;

-- A call's chance of being sampled is a whole number of millionths, so that every database adds chances up alike.
CREATE OR REPLACE MACRO certain() AS 1000000;

-- To take the smallest of these draws things by lot, each with a chance in proportion to its cost.
CREATE OR REPLACE MACRO lot_by_cost(any_hash, cost) AS (abs(any_hash) % certain() + 1) / greatest(cost, 1e-12);

-- Whether some calls matter by their cost, however few they are.
CREATE OR REPLACE MACRO is_dear(cost, whole_cost) AS cost >= getvariable('dear_min_share') * whole_cost;

-- Whether the longest prompt still fits the model's context once repaired. Today's longest is known to.
CREATE OR REPLACE MACRO fits_context(repaired_tokens, tokens_today) AS
    repaired_tokens <= greatest(getvariable('safe_prompt_tokens'), tokens_today);

-- Whether a position ends what its call repeats of the previous turn, given what became of that turn's end.
CREATE OR REPLACE MACRO ends_repeat(ending, was_last_block, was_before_last_message) AS
    CASE WHEN ending = 'rewrote_end' THEN was_before_last_message ELSE was_last_block END;

-- Shared text ends anywhere between a position inside a block and the next, so a split is put midway.
CREATE OR REPLACE MACRO tokens_to_midway(unhashed_bytes, tokens, bytes) AS unhashed_bytes / 2 * tokens / bytes;

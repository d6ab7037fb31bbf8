-- Question: Which traits with the same sizes are the same?
-- Row: a keyed trait. Those with one `size_name` and one `version` are taken to be equal. It `is_guess` where that
--   matters, and neither calls that share a key nor the provider's counts tell.
-- Key: call_number, trait, number
WITH compared AS (
    SELECT
        t.call_number, t.trait, t.number, t.part, t.part_bytes, t.size_name, t.keyed_hash, t.kind, t.is_resent,
        t.is_presumed_new, t.is_at_stake, t.ends_history_block, c.stratum, c.key_id, c.conversation,
        min(t.call_number) OVER (PARTITION BY t.size_name) < t.call_number AS looks_repeated,
        t.bytes <= c.read_bytes AS was_read,
        CASE WHEN was_read THEN 0 WHEN t.is_suspect THEN 1 END AS differs_by_counts,
        lag(t.call_number) OVER same_key AS key_previous_call,
        -- What a later turn sends again is compared within its conversation.
        CAST(t.keyed_hash <> CASE
            WHEN t.is_resent THEN lag(t.keyed_hash) OVER same_conversation ELSE lag(t.keyed_hash) OVER same_key
        END AS INTEGER) AS differs_by_key
    FROM keyed_traits AS t
    INNER JOIN sized_calls AS c ON t.call_number = c.call_number
    WINDOW
        same_key AS (PARTITION BY t.size_name, c.key_id ORDER BY t.call_number),
        same_conversation AS (PARTITION BY t.size_name, c.key_id, c.conversation ORDER BY t.call_number)
),

learned AS (
    SELECT
        *,
        coalesce(
            avg(differs_by_key) OVER same_sizes, avg(differs_by_key) OVER same_kind,
            avg(differs_by_counts) OVER same_sizes, avg(differs_by_counts) OVER same_kind,
            -- What changes within conversations differs between them too.
            CASE
                WHEN avg(coalesce(differs_by_key, differs_by_counts)) OVER any_turn > 1 / 2 AND NOT is_resent THEN 1
            END
        ) AS differing_share,
        -- Every key sees a date change, and it changed only once.
        differs_by_key = 1 AND NOT is_resent
            AND key_previous_call >= coalesce(max(CASE WHEN differs_by_key = 1 THEN call_number END) OVER earlier, 0)
            AS shows_change
    FROM compared
    WINDOW
        same_sizes AS (PARTITION BY stratum, is_resent, size_name),
        same_kind AS (PARTITION BY stratum, trait, is_resent, kind),
        any_turn AS (PARTITION BY stratum, trait, kind),
        earlier AS (PARTITION BY size_name ORDER BY call_number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),

judged AS (
    SELECT
        *,
        -- An edit can move a block and leave the sizes behind it as they were.
        ends_history_block AND number > min(CASE WHEN ends_history_block AND NOT looks_repeated THEN number END)
            OVER (PARTITION BY call_number) AS follows_new_block,
        NOT was_read AND (
            coalesce(shows_change OR follows_new_block, FALSE) OR coalesce(differing_share > 1 / 2, is_presumed_new)
        ) AS seems_new
    FROM learned
),

-- A prefix that repeats does so all the way from its start.
settled AS (
    SELECT
        *,
        part_bytes - max(CASE WHEN trait = 'content' AND looks_repeated AND NOT seems_new THEN part_bytes ELSE 0 END)
            OVER (PARTITION BY call_number, part) AS unrepeated_bytes,
        seems_new AND NOT (trait = 'content' AND unrepeated_bytes <= 0) AS is_new
    FROM judged
),

-- A version is named by the call that began it. The others take the latest, or the one that their conversation has.
latest AS (
    SELECT
        *,
        max(CASE WHEN is_new THEN call_number ELSE 0 END) OVER (PARTITION BY size_name ORDER BY call_number) AS latest_version
    FROM settled
),

inherited AS (
    SELECT
        *,
        coalesce(
            max(CASE WHEN is_new OR NOT is_resent THEN latest_version END)
                OVER (PARTITION BY size_name, conversation ORDER BY call_number),
            latest_version
        ) AS own_version
    FROM latest
)

SELECT
    call_number, trait, number, part, size_name,
    -- What is equal under one key stays equal.
    min(own_version) OVER (PARTITION BY size_name, key_id, keyed_hash) AS version,
    is_at_stake AND looks_repeated AND differing_share IS NULL AND CASE trait
        WHEN 'content' THEN unrepeated_bytes >= getvariable('short_text_bytes')
        ELSE unrepeated_bytes <= 0
    END AS is_guess
FROM inherited

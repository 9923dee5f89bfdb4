-- What the names of host ranges and calls mean.

-- Host ranges whose name says what the host was doing.
CREATE TABLE range_role AS
WITH name AS (
    SELECT DISTINCT name_id, kind FROM host_range
), words AS (
    -- 'Data-Loading', 'data_loading' and '## data loading ##' all become 'data loading'.
    SELECT name_id, kind, text, trim(regexp_replace(lower(text), '[^a-z]+', ' ', 'g')) AS words
    FROM name JOIN label USING (name_id)
)
SELECT name_id, kind, CASE kind
    WHEN 'overhead' THEN CASE
        -- A full command buffer is the GPU holding the host back, not the profiler.
        WHEN contains(words, 'command buffer') THEN NULL
        WHEN regexp_matches(words, 'module load|function load|\bjit\b|compiler') THEN 'compile'
        ELSE 'profiler'
    END
    WHEN 'python' THEN CASE
        WHEN regexp_matches(text, '(data/dataloader|data_loader|dali/plugin/\w+)\.py\(\d+\): __(next|iter)__$')
            THEN 'data_loading'
        WHEN regexp_matches(text, '(serialization|state_dict_saver|safetensors/torch)\.py\(\d+\): (async_)?save(_file)?$|: _?save_(checkpoint|pretrained)$')
            THEN 'checkpoint'
        WHEN regexp_matches(text, '_dynamo/convert_frame\.py\(\d+\): _compile$|compile_fx\.py\(\d+\): compile_fx\w*$|triton/compiler/compiler\.py\(\d+\): compile$')
            THEN 'compile'
        WHEN regexp_matches(text, '^<built-in function collect>$|^Python GC$') THEN 'gc'
        WHEN regexp_matches(text, 'profiler/profiler\.py\(\d+\): (_transit_action|(start|stop|prepare)_trace)$')
            THEN 'profiler'
    END
    WHEN 'operator' THEN CASE
        WHEN regexp_matches(text, '^autograd::engine::evaluate_function|^[\w:]+Backward\d*$')
            THEN 'backward'
    END
    ELSE CASE
        WHEN regexp_matches(words, '\bwarm ?up\b') THEN 'warmup'
        WHEN regexp_matches(words, '^(python )?(gc|garbage collect(ion|or)?)( collect| gen\w*)?$') THEN 'gc'
        WHEN regexp_matches(words, 'data ?loader|\b(data|batch) (load(ing)?|fetch(ing)?|wait(ing)?|generator)\b|\b(load(ing)?|fetch(ing)?|get|next|wait(ing)? for) (next )?(data|batch)\b|^data$|^dali\w*iterator')
            THEN 'data_loading'
        -- Activation checkpointing is not saving, so the bare word is taken only on its own.
        WHEN regexp_matches(words, '\bsav(e|ing) (checkpoint|ckpt|model|state)|\b(checkpoint|ckpt|torch|dcp) (async )?sav(e|ing)\b|^(checkpoint|ckpt)$')
            THEN 'checkpoint'
        -- Running compiled code ('Torch-Compiled Region', 'CompiledFunction') is not compiling.
        WHEN regexp_matches(words, 'dynamo timed|compile inner|^(torch |jit |re)?compil(e|ing|ation)$|^(entire frame|backend) compile|^autotun')
            THEN 'compile'
        WHEN contains(words, 'zero grad') THEN NULL
        WHEN regexp_matches(words, '^(optimi[sz]er|optim|opt)\b|^(weight|param(eter)?s?) update$') THEN 'optimizer'
        WHEN regexp_matches(words, '\b(forward|fwd) (backward|bwd)\b') THEN NULL
        WHEN regexp_matches(words, '^((model|loss|train) )?(backward|bwd)( pass| step| compute)?$') THEN 'backward'
        WHEN regexp_matches(words, '^((model|train|\w*dataparallel) )?(forward|fwd)( pass| step| compute)?$|^loss$')
            THEN 'forward'
    END
END AS role
FROM words;

-- Host calls that launch, block, allocate or load code.
CREATE TABLE call_role AS
SELECT name_id, CASE
    WHEN regexp_matches(text, 'Launch(Cooperative)?Kernel') THEN 'launch'
    WHEN contains(text, 'GraphLaunch') THEN 'graph'
    WHEN regexp_matches(text, '(Stream|Device|Event|Ctx|Thread)Synchronize') THEN 'sync'
    WHEN contains(text, 'Memcpy') THEN 'copy'
    WHEN regexp_matches(text, 'Malloc|Free|HostAlloc|HostRegister|Mem(Alloc|Create|Map|Unmap|Release|SetAccess)')
        THEN 'allocator'
    WHEN regexp_matches(text, '(Module|Library)Load|GraphInstantiate') THEN 'compile'
    WHEN regexp_matches(text, 'Profiler(Start|Stop)') THEN 'profiler'
END AS role
FROM label
WHERE regexp_matches(text, '^(cu|cuda|hip)[A-Z]\w+$') AND role IS NOT NULL;

-- The ranges that have a role.
CREATE TABLE role_range AS
SELECT host_range.rowid AS range_id, process_id, thread, kind, name_id, role, start_ns, end_ns,
    ordinal
FROM host_range JOIN range_role USING (name_id, kind)
WHERE role IS NOT NULL;

-- Ranges in which FSDP or an offloader moves weights or activations.
CREATE TABLE tagged_range AS
WITH name AS (
    SELECT name_id, CASE
        WHEN regexp_matches(text, '(?i)offload|swap_?(in|out)') THEN 'offload'
        WHEN regexp_matches(text, '^FSDP::|^FullyShardedDataParallel\._') THEN 'fsdp'
    END AS tag
    FROM range_role JOIN label USING (name_id)
    WHERE kind = 'annotation' AND tag IS NOT NULL
)
SELECT thread_lane(process_id, thread) AS lane, host_range.rowid AS range_id, process_id, thread, tag,
    start_ns, end_ns, ordinal
FROM host_range JOIN name USING (name_id);

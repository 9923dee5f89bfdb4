-- What was recorded of each GPU, by which analysis/gpus.py finds it in the catalogue.
-- Needs: job/gpus, summary/metrics
SELECT gpu_id, rank, gpu.device AS ordinal, is_rank_stated, world_size, host, format, source, steps, has_shapes, has_stacks, has_markers,
    synthetic, path, read_version, launches_graphs, trains, communicates,
    {'name': name, 'vendor': vendor, 'compute_capability': compute_capability,
     'sm_count': sm_count, 'memory_bytes': memory_bytes} AS device,
    (SELECT value FROM metric_mean WHERE metric_mean.gpu_id = gpu.gpu_id AND metric = 'clock') AS clock_mhz,
    (SELECT count(*) FROM unselected_gpu) AS unselected
FROM gpu
ORDER BY rank, gpu.device;

-- How the keys of inputs, GPUs and threads are made.
-- Makes: input_of, gpu_key, device_of, thread_lane, kernel_key, flow_id

CREATE OR REPLACE MACRO input_of(process_id) AS process_id >> 20;
CREATE OR REPLACE MACRO gpu_key(process_id, device) AS process_id * 1024 + device % 1024;
CREATE OR REPLACE MACRO device_of(gpu_id) AS gpu_id % 1024;
CREATE OR REPLACE MACRO thread_lane(process_id, thread) AS xor(hash(process_id), hash(hash(thread)));

-- A row of the kernel list. A kernel's calls on unfused attention's scores have one of their own.
CREATE OR REPLACE MACRO kernel_key(name_id, operator_id, kind, shape, tag) AS
    hash(xor(hash(name_id), hash(hash(operator_id))), kind, if(tag = 'attention', tag, shape));

-- What ties a launch to its work in a Chrome trace.
CREATE OR REPLACE MACRO flow_id(rank, correlation) AS '0x' || hex(hash(rank, correlation));

from collections import namedtuple

import pytest

from tests.helpers import empty_store
from traceutil import InputError
from traceutil.analysis.rank import plan
from traceutil.db import sql
from traceutil.kernels.names import SHORT_LENGTH, parse_kernel_name
from traceutil.kernels.rules import KINDS, built_in
from traceutil.readers.load import load
from traceutil.settings.declared import Settings
from traceutil.settings.run_options import RunOptions

# Model-labelled. Under each heading, "owner kind [precision] [tail]", come names of that class.
LABELLED = """
# tensor_core gemm bf16
nvjet_tst_192x208_64x4_1x1_h_bz_coopB_bias_TNT
nvjet_sm100_tst_128x256_64x6_2x1_2cta_v_bz_bgrada_NTT
ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_tn
sm90_xmma_gemm_bf16f32_bf16f32_f32_nt_n_tilesize128x128x64_execute_segment_k_on_kernel__5x_cublas
void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_64x64_nn_align1>(T1::Params)
cutlass3x_sm90_tensorop_s64x64x16gemm_bf16_bf16_f32_void_bf16_128x128x64_2x1x1_0_tnn_align8
Custom_Cijk_Alik_Bljk_BBS_BH_MT256x256x64_MI16x16x1_SN
void deep_gemm::sm90_bf16_gemm_impl<0u, 4096u>(int*)
_matmul_ogs_NNT_bf16xbf16xmxfp4_16x128x256x1_swiglu
_ZN7cutlass13device_kernelIN2at4cuda6detail25enable_3x_kernel_for_sm10INS_4gemm6kernel13GemmUniversalINS_10bfloat16_tEEEEEEvNT_6ParamsE
# tensor_core attention
ck_tile::kentry<ck_tile::gfx950_t, 2, ck_tile::FmhaFwdKernel<ck_tile::BlockFmhaPipelineQRKSVS<int>>>
_ZN7ck_tile6kentryINS_8gfx950_tELi3ENS_13FmhaFwdKernelINS_23BlockFmhaPipelineQRKSVSIiEEEEEEvv
triton_tem_fused_slice_backward_transpose_view_zeros_2
sparse_mla_bwd_kernel
tl_indexer_bwd_kernel
mamba3_siso_bwd_kernel_dqkv
# tensor_core gemm
_ZN7ck_tile6kentryINS_11kernel_attrILb1EEELi1ENS_15QuantGemmKernelINS_21GemmTile1DPartitionerE
triton_tem_fused_mm_zeros_2
linear_relu_square_kernel
_lora_expand_kernel
_sdd_kernel
efficient_entropy_kernel_general_mainloop
# tensor_core gemm fp4
aiter::f4gemm_bf16_per1x32Fp4_BpreShuffle_256x256
mfma_moe1_silu_mul_afp4_wfp4_fp4_t32x64x256_pm1_fp4q_sort_async_xcd4_v2out_v33
# tensor_core gemm fp8
mfma_moe2_afp8_wfp4_bf16
# other_matmul attention tail
_sparse_mla_bwd_preprocess
# other_matmul gemm tail
cublasLt::epilogue::globalKernelBgradAB_v1
_gemm_afp4wfp4_reduce_kernel
# memory_bound layout
void deep_ep::elastic::dispatch_copy_epilogue_impl<1>(int)
void tensorflow::functor::ShuffleInTensor3Simple<float, 2, 1, 0, false>(int)
# memory_bound indexing
primus_turbo::compute_grouped_gemm_args
# memory_bound reduction
_state_passing_fwd_kernel
# comm_exposed barrier
void hybrid_ep::device_sync_kernel<4>(unsigned int*, unsigned int*, unsigned int*)
stream_executor::gpu::MultiGpuBarrierWithNcclKernelImpl
_triton_symm_mem_barrier
# comm_exposed all_gather
aiter::allgather_lastdim
ag_nvl_kernel
# comm_exposed reduce_scatter
aiter::reduce_scatter_cross_device_store<bf16,8>
# comm_exposed all_to_all
EpDispatchIntraNodeKernel_fp8_fnuz
# tensor_core gemm fp16
void RNN_blockPersist_fp_LSTM_HMMA<__half, __half, float, 1, 128>(int)
volta_h884gemm_128x128_ldg8_nn
turing_fp16_s1688gemm_fp16_256x128_ldg8_f2f_tn
nvjet_hsh_256x160_64x4_1x2_h_bz_coopA_NNT
Cijk_Ailk_Bljk_HHS_BH_MT64x128x32_MI16x16x16x1_SN
# tensor_core gemm tf32
void cutlass::Kernel<cutlass_80_tensorop_s1688gemm_256x64_16x4_tn_align1>(T1::Params)
sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_execute_segment_k_off_kernel__5x_cublas
# tensor_core gemm fp32
Cijk_Ailk_Bljk_S_B_Bias_MT64x64x16_MI16x16x1_SN
# tensor_core gemm fp8
Custom_Cijk_Alik_Bljk_F8BS_BH_SAB_NTD_UserArgs_shortname1_gfx950
kernel_cutlass_kernel_cudnngrouped_gemm_BlockScaledMoEGroupedGemmQuantKernel_object_at_0x1
triton_tem_fused__scaled_mm_0
_w8a8_block_fp8_small_m
# tensor_core gemm fp4
Cijk_Alik_Bljk_F4SS_MXAF8B32_MXBF8B32_BH_UserArgs_MT64x64x256_MI16x16x1_SN
# tensor_core gemm
_fused_up_proj_swiglu_kernel
_fused_down_proj_kernel
_moe_bwd_dW1_kernel
_moe_bwd_dX_expanded_kernel
_moe_bwd_down_proj_kernel
_scatter2scatter
triton_tem_fused_convolution_mm_2
# tensor_core attention
triton_tem_fused_0
triton_tem_fused_zeros_1
# tensor_core conv
triton_tem_fused_convolution_backward_40
triton_tem_fused__to_copy_convolution_2
# other_matmul attention tail
void ck_fused_attn::dk_dv_reduce<int>(int)
# other_matmul gemm bf16
void kgemm_4bit_inference_naive<__nv_bfloat16, 128, 16>(int)
# memory_bound quantisation
triton_fp8_blockwise_weight_quant_flat_fwd_deepgemm_kernel
# memory_bound indexing
post_reorder_deepgemm_triton_kernel
# tensor_core gemm fp64
void cutlass::Kernel<cutlass_80_tensorop_d884gemm_64x32_16x4_nn_align1>(T1::Params)
# tensor_core gemm fp8
sm90_xmma_gemm_e4m3bf16_e4m3f32_f32_tn_n_tilesize128x128x128
nvjet_qrtst_128x160_128x5_1x2_h_bz_coopA_algo2_TNT
void cutlass::device_kernel<enable_3x_kernel_for_sm9x<gemm::kernel::GemmUniversal<float_e4m3_t>>>()
void cutlass::Kernel2<enable_2x_kernel_for_sm89<gemm::kernel::DefaultGemm<float_e4m3_t>>>()
Cijk_Alik_Bljk_F8BS_BH_MT256x256x128_MI16x16x1
void deep_gemm::sm100_fp8_fp4_gemm_1d1d_impl<0u>(int*)
bmm_Bfloat16_MxE2m1MxE4m3_Fp32_t128x8x512
cutlass3x_sm100_bstensorop_s256x256x32gemm_block_scaled_ue8m0xf8_ue8m0xf8_f32_bf16_bf16_256x256x128
cutlass3x_sm100_tensorop_s256x256x32gemm_f8_f8_f32_bf16_bf16_256x256x128_0_tnn_align16_2sm
cutlass3x_sm100_tensorop_s256x256x32gemm_f4_f8_f32_f16_f16_256x256x128_0_tnn_align128_2sm
cutlass3x_sm100_tensorop_s256x256x32gemm_f6_f8_f32_f16_f16_256x256x128_0_tnn_align128_2sm
# memory_bound quantisation
void transformer_engine::detail::group_row_col_rht_gemm_device_graph_safe<int>(int)
void transformer_engine::detail::rht_gemm_device<int>(int)
void deep_gemm::pack_fp32_into_ue8m0<512u>(float*)
# memory_bound elementwise
void transformer_engine::scaled_gated_forward_kernel<float>(float*)
void transformer_engine::scaled_unary_backward_kernel<float>(float*)
# memory_bound layout
void transformer_engine::swap_first_dims_untuned_kernel<float>(float*)
# memory_bound reduction
liger_vocab_parallel_ce_forward_kernel
_jsd_kernel
_kldiv_kernel_backward
# comm_exposed all_to_all
_mxfp8_all_to_all_expert_major_kernel
_combine_all_to_all_kernel
# other_matmul conv fp32
void implicit_convolveNd_sgemm<float, 3, 1024, 5, 5, 3, 3, 3, 1, false, false, true>(int)
# tensor_core attention
recompute_w_u_fwd_kda_kernel
prepare_wy_repr_bwd_kernel
chunk_gated_delta_rule_fwd_kkt_solve_kernel
# tensor_core gemm
_swiglu_kernel_forward_inference
_swiglu_kernel_backward_dGU
# tensor_core gemm fp4
cutlass3x_sm100_bstensorop_s256x256x64gemm_block_scaled_ue4m3xf4_ue4m3xf4_f32_bf16_bf16_256x256x256
cutlass3x_sm100_bstensorop_s256x256x64gemm_block_scaled_ue8m0xf4_ue8m0xf4_f32_f16_f16_256x256x256
cutlass3x_sm100_tensorop_s256x256x64gemm_f4_f4_f32_bf16_bf16_256x256x256
nvjet_ootst_128x256_256x4_2x1_2cta_v_bz_Avec16UE4M3_Bvec16UE4M3_TNT
cutlass3x_sm100_bstensorop_s256x256x64gemm_block_scaled_ue4m3xe2m1_ue4m3xe2m1_f32_bf16_bf16
# tensor_core gemm int8
_int8_scaled_mm_kernel
void cutlass::Kernel<cutlass_80_tensorop_i16832gemm_s8_128x128_64x3_tn_align16>(T1::Params)
# tensor_core gemm
triton_tem_fused__scaled_dot_product_flash_attention_mm_view_3
fused_moe_kernel
gemm_fusion_dot_12
# other_matmul gemm fp32
volta_sgemm_128x64_nn
sgemm_largek_lds64
magma_sgemmEx_kernel
sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize32x32x8_stage3_warpsize1x2x1_ffma_aligna4_alignc4
void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32_8x5_nn_align1>(T1::Params)
std::enable_if<!(false), void>::type internal::gemvx::kernel<int, int, float, float>(Params)
void gemv2T_kernel_val<int, int, float, float, 128>(Params)
Cijk_Ailk_Bljk_SB_MT128x128x8_SN_K1
# other_matmul gemm tail
void cublasLt::splitKreduce_kernel<32, 16, int, float, __nv_bfloat16>(Params)
void cutlass::Kernel<cutlass::reduction::kernel::ReduceSplitK<cutlass::MatrixShape<4, 128>>>()
Cijk_SB_BiasS_HAS_PostGSU16_VW4
void reduce_1Block_kernel<float, 128, 7>(float const*)
void epilogue::impl::globalKernel<8, 32, float>(int)
# tensor_core attention bf16
void flash::flash_fwd_splitkv_kernel<Flash_fwd_kernel_traits<128, cutlass::bfloat16_t>>(Params)
void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnBwdSm90<bfloat16_t>>>()
fmha_cutlassF_bf16_aligned_64x128_rf_sm80(Params)
aiter::fmha_fwd_hd128_bf16_causal
_ZN7ck_tile6kentryILi256ELi2ENS_13FmhaFwdKernelINS_7ProblemIDF16bEEEEEvDpT2_
# tensor_core attention tf32
fmha_cutlassB_f32_aligned_64x64_k64_sm80(PyTorchMemEffAttention::AttentionBackwardKernel<float>)
# other_matmul attention fp32
fmha_cutlassF_f32_aligned_64x64_rf_sm75(Params)
# tensor_core attention
cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7_64x128x128_4x1x1_kernel0_0
kernel_cutlass_kernel_flash_attncuteflash_bwd_sm100FlashAttentionBackwardSm100_object_at
triton_tem_fused_flex_attention_backward_2
attn_fwd
bwd_kernel_dk_dv
_chunk_scan_fwd_kernel
# other_matmul attention tail
void flash::flash_bwd_convert_dq_kernel<Traits>(Params, int)
void pytorch_flash::flash_bwd_dot_do_o_kernel<true, Traits>(Params)
void flash::flash_fwd_splitkv_combine_kernel<Traits>(Params)
void cutlass::device_kernel<flash::FlashAttnBwdPreprocess<cutlass::bfloat16_t>>(Params)
kernel_cutlass_kernel_flash_attncuteflash_bwd_postprocessFlashAttentionBackwardPostprocess_object
paged_attention_ll4mi_reduce_kernel
_attn_bwd_preprocess
# tensor_core conv bf16
igemm_wrw_gtcx3_nhwc_bf16_bx0_ex1_bt256x128x16
sm90_xmma_dgrad_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc_tilesize128x128x64
# tensor_core conv fp16
volta_fp16_s884cudnn_fp16_256x128_ldg8_relu_f2f_exp_small_nhwc2nchw_tn_v1
_ZN19cutlass_cudnn_train6KernelINS_4conv6kernel23ImplicitGemmConvolutionINS_6half_tEEEEEvNT_6ParamsE
# other_matmul conv fp32
volta_scudnn_winograd_128x128_ldg1_ldg4_relu_tile148t_nt_v1
ampere_gcgemm_64x32_nt
sm80_xmma_fprop_implicit_gemm_f32f32_f32f32_f32_nchwkcrs_nchw_tilesize64x32x8_g1_ffma
void cudnn::cnn::wgrad_alg0_engine<float, 128, 6>(int)
void at::native::(anonymous namespace)::conv_depthwise2d_forward_kernel<3, float, int>(int)
# other_matmul conv tail
void cudnn::winograd_nonfused::winogradForwardData4x4<float, float>(Params)
void fft2d_r2c_32x32<float, false, 0u, false>(float2*)
# memory_bound elementwise
void elemWiseRNNcell<__half, __half, float, (cudnnRNNMode_t)2, (cudnnRNNBiasMode_t)2>(int)
void LSTM_dgrad_combine_dh_di<__half, __half, float>(__half*, __half*, __half*, int, int, int)
wrapped_convert
void RNN_bidirectional_accum_bp1_2<__half, float>(__half*, __half*, int)
triton_poi_fused_addmm_silu_2
triton_poi_fused_all_reduce_wait_tensor_0
triton__0d1d2d3de
void at::native::vectorized_elementwise_kernel<4, at::native::GeluCUDAKernelImpl(int)::{lambda}>()
void transformer_engine::fused_rope_forward_kernel<__nv_bfloat16>(int)
void transformer_engine::gated_act_kernel<8, true, float>(int)
void vllm::act_and_mul_kernel<c10::BFloat16>(int)
_swiglu_backward_kernel
hadamard_kernel
SubTensorOpWithScalar1d
nvfuser_pointwise_f0_c1_r0_g2
loop_add_fusion_3
# memory_bound norm
void transformer_engine::normalization::rmsnorm_fwd_tuned_kernel<Traits>(Params)
void cuApplyLayerNorm<c10::Half, float, c10::Half>(int)
void cuComputePartGradGammaBeta<float, float, float>(int)
groupnorm_kernel_dispatch_up
triton_red_fused_addmm_native_layer_norm_4
# memory_bound softmax
void (anonymous namespace)::scaled_upper_triang_masked_softmax_warp_forward<c10::Half>(int)
void at::native::(anonymous namespace)::cunn_SoftMaxBackward<4, float>(int)
# memory_bound reduction
triton_red_fused_add_addmm_1
void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::MeanOps<float>>>()
void cub::DeviceReduceSingleTileKernel<Policy>(int)
void transformer_engine::reduce_dbias_kernel<4, float>(int)
void multi_tensor_apply_kernel<TensorListMetadata<1>, L2NormFunctor<float>>(int)
liger_cross_entropy_kernel
# memory_bound layout
void internal::region_transform_ABC_val<int, 32, 32, false>(int)
void dpsk::grouped_gemm::cuda::utils::transpose<float>(int)
void cudnn::ops::nchwToNhwcKernel<__half>(Params)
void transformer_engine::kv_cache::convert_thd_to_bshd_kernel<float>(int)
void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda(int)::{lambda}>()
void at::native::detail::chunk_cat_cuda_kernel<c10::BFloat16>(int)
Im2d2Col_v2
# memory_bound indexing
void at_cuda_detail::cub::detail::select::DeviceSelectSweepKernel<long>(int)
dpsk::grouped_gemm::cuda::utils::fill_tensormaps_kernel(int)
_finalize_matmul_scatter_bf16
void vllm::reshape_and_cache_flash_kernel<float>(int)
create_flashinfer_kv_indices_triton
void at::native::vectorized_gather_kernel<16, long>(char*)
void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)
_combined_routing_compute
void moe_unpermute_kernel<__nv_bfloat16>(int)
void fbgemm_gpu::jagged_dense_elementwise_dense_output_kernel_v<2>(int)
split_embedding_backward_codegen_rowwise_adagrad_unweighted_kernel_warp_per_row_1
# memory_bound optimizer
void multi_tensor_apply_kernel<TensorListMetadata<4>, AdamFunctor<float>>(int)
void kOptimizerStatic8bit2StateBlockwise<float>(int)
adamw_kernel3
triton_for_fused_0
# memory_bound quantisation
void transformer_engine::cast_transpose_general_kernel<4, 4>(Params)
void transformer_engine::swizzle_row_scaling_kernel<int4>(int)
void vllm::dynamic_per_token_scaled_fp8_quant_kernel<float>(int)
# comm_exposed all_reduce
ncclAllReduceRingLLKernel_sum_f32(ncclColl)
_Z40ncclDevKernel_AllReduce_Sum_bf16_RING_LLP11ncclDevCommmP8ncclWork
ncclSymkDevKernel_AllReduce_RSxLDMC_AGxSTMC_sum_bf16
void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)
void vllm::cross_device_reduce_2stage<__nv_bfloat16, 8>(int)
void userbuffers_fp16_sum_inplace_gpu_mc<8>(int)
# comm_exposed all_gather
ncclKernel_AllGather_RING_LL_Sum_int8_t(ncclWorkElem)
void userbuffers_fp16_sum_inplace_gpu_rw_ag<8>(int)
# comm_exposed reduce_scatter
ncclDevKernel_ReduceScatter_Sum_f32_RING_LL(Args)
void userbuffers_fp16_sum_inplace_gpu_rr_rs_oop<8>(int)
# comm_exposed broadcast
ncclDevKernel_Broadcast_RING_LL(Args)
# comm_exposed reduce
ncclDevKernel_Reduce_Sum_f32_RING_LL(Args)
# comm_exposed send_recv
ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclWorkElem)
kuserbuffers_pushrecv(int)
void deep_ep::elastic::pp_send_impl<4>(int)
# comm_exposed all_to_all
void deep_ep::intranode::notify_dispatch<8>(int)
void deep_ep::internode_ll::combine<false, 7168>(int)
void deep_ep::elastic::hybrid_dispatch_impl<4>(int)
# comm_exposed barrier
nvshmemi_signal_wait_until_on_stream_kernel(long*)
void deep_ep::elastic::barrier_impl<8>(int)
# comm_exposed unknown
ncclDevKernel_Generic_4(Args)
mscclKernel_Sum_float_LL_false
rccl_main_kernel
# comm_exposed reduce_scatter
void reducescatter_on_stream_kernel<float, (rdxn_ops)5>(int)
# comm_exposed all_reduce
void rdxn_on_stream_kernel<float, (rdxn_ops)5>(int)
# comm_exposed all_gather
void fcollect_on_stream_kernel<float>(int)
# comm_exposed broadcast
void broadcast_on_stream_kernel<float>(int)
# comm_exposed barrier
void sync_on_stream_kernel_threadgroup<(threadgroup_t)2>(int)
# comm_exposed send_recv
nvshmemi_proxy_rma_signal_entrypoint_blocking(void*)
void push_pull_halos_1d_kernel<int4, true, false, false>(int)
# tensor_core attention
parallel_nsa_bwd_kernel_dkv
fused_chunk_fwd_kernel
chunk_gla_fwd_A_kernel_intra_sub_inter
# other_matmul attention tail
parallel_nsa_bwd_kernel_preprocess
# other_matmul attention
chunk_gla_fwd_A_kernel_intra_sub_intra
# memory_bound reduction
chunk_hgrn_fwd_kernel_h
chunk_fwd_kernel_h_reduction
# tensor_core gemm int8
_scaled_int8_mm_kernel
# tensor_core gemm
_row_scaled_reduction_mm_kernel
# other_matmul gemm
void fbgemm_gpu::jagged_dense_bmm_kernel<64, 8, 8, 4, 4, long, float>(int)
# memory_bound optimizer
void kPreconditionOptimizer32bit2State<float, 0, 4096, 8>(float*)
# tensor_core gemm
kernel_grouped_nt_persistent_0
kernel_grouped_tn_wgrad_4wave_0
void ck_tile::kentry<2, ck_tile::MoeFlatmmKernel<ck_tile::GemmTile1DPartitioner<int>>>(int)
kernel_cutlass_kernel_liger_kernelopscutedslops_fused_scaled_cross_entropy_backward_fused_sm90_FusedBackwardSM90
# tensor_core gemm fp8
kernel_grouped_mxfp8_nt_1
# other_matmul gemm tail
kernel_grouped_tn_wgrad_reduce
# tensor_core attention
kernel_cutlass_kernel___main__MixedInputFusedMultiHeadAttentionPrefill_object_at__TiledMMA_ThrLayout
kernel_cutlass_kernel___main__SSDKernel_object_at__CopyAtom_ThrID10
kernel_cutlass_kernel_GdnBwdCfguse_initial_stateFalse
cudnn_kernel_cutlass_frost_kda_prefill_KdaPrefillCfg
cudnn_kernel_bprop_d128_accum_kernel_TensorMapswizzleTensorMapSwizzles128b_3_dtype
tilelang_fused_chunk_gdr_fwd_kernel_kernel
mamba_mimo_bwd_bwd_kernel
_lh_bwd_dkdv
# tensor_core attention fp8
cudnn_generated_fort_native_sdpa_sm100_flash_bprop_f8_knob_31
# other_matmul attention tail
kernel_cutlass_sum_OdO___main__BlackwellFusedMultiHeadAttentionBackward_object_at_
cudnn::fusion::lean_reduction_kernel
# memory_bound indexing
cudnn_kernel_cutlass_frost_gdn_prefill_prologue_True_16_0
deep_gemm::mega_moe_pre_dispatch_kernel
# comm_exposed all_to_all
nccl_ep_jit_ht_dispatch_kernel
# memory_bound layout
copyAttentionCache
# memory_bound elementwise
featureFillKernel
# memory_bound quantisation
groupSwizzleKernel
# other_compute unclassified
cudnn_kernel__kernel_TensorMapswizzleTensorMapSwizzles128b_3_dtype
kernel_cutlass_kernel___main__Custom_object_at__CopyAtom_ThrID10
my_kernel
fused_linear_kernel
void solver::step<cutlass::gemm::GemmShape<64, 64, 8>>(softmax_params)
at::cuda::(anonymous namespace)::spin_kernel(long)
"""
EXPECTED = {
    name: heading
    for heading, *names in map(str.splitlines, LABELLED.split("\n# ")[1:])
    for name in names
}
Class = namedtuple("Class", "owner kind precision is_tail tile_m tile_n short_name")


def classify(pairs, rules=None):
    """The classes of (kernel, operator) pairs, in order."""
    texts = sorted({text for pair in pairs for text in pair if text})
    ids = {None: 0} | {text: key for key, text in enumerate(texts, 1)}
    with empty_store() as con:
        sql.insert(con, "label", ({"name_id": ids[text], "text": text} for text in texts))
        con.execute("CREATE TABLE kernel_use (name_id UBIGINT, operator_id UBIGINT)")
        sql.insert(
            con, "kernel_use", ({"name_id": ids[n], "operator_id": ids[o]} for n, o in pairs)
        )
        plan(con, Settings(kernel_rules=rules), ["rank/classify/classes"]).make()
        rows = con.execute("SELECT * EXCLUDE (position) FROM kernel_class").fetchall()
    assert len(rows) == len(pairs)
    classes = {row[:2]: Class(*row[2:]) for row in rows}
    return [classes[ids[name], ids[operator]] for name, operator in pairs]


def described(each):
    return " ".join(filter(None, (*each[:3], each.is_tail and "tail")))


def test_labelled_names():
    classes = classify([(name, None) for name in EXPECTED])
    assert dict(zip(EXPECTED, map(described, classes), strict=True)) == EXPECTED


def test_built_in_rules_give_known_classes():
    rules = built_in("kernel_rules.csv")
    assert all(rule.patterns and rule.kind in KINDS[rule.owner] for rule in rules)


def test_an_operator_settles_what_the_name_leaves_open():
    expected = {
        ("volta_sgemm_128x64_nn", "aten::cudnn_convolution"): "other_matmul conv fp32",
        ("ampere_cgemm_32x64_nn", "aten::bmm"): "other_matmul gemm fp32",
        ("ampere_cgemm_32x64_nn", "aten::cudnn_convolution"): "other_matmul conv fp32",
        ("volta_sgemm_128x64_nn", "aten::mm"): "other_matmul gemm fp32",
        ("nchwToNhwcKernel", "aten::cudnn_convolution"): "memory_bound layout",
        ("my_kernel", "aten::mm"): "tensor_core gemm",
        ("my_kernel", "my::operator"): "other_compute unclassified",
        ("triton_", "triton_tem_fused_mm_0"): "tensor_core gemm",
    }
    assert [described(each) for each in classify(list(expected))] == list(expected.values())


def test_tiles():
    expected = {
        "nvjet_tst_192x208_64x4_1x1_h_bz_coopB_TNT": (192, 208),
        "nvjet_tst_64x8_64x16_4x1_v_bz_TNT": (64, 8),
        "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize256x128x64": (256, 128),
        "cutlass3x_sm90_tensorop_s64x64x16gemm_f16_f16_f32_f16_f16_128x256x64_2x1x1": (128, 256),
        "Cijk_Ailk_Bljk_HHS_BH_MT64x128x32_MI16x16x16x1": (64, 128),
        "fmha_cutlassF_bf16_aligned_64x128_rf_sm80": (None, None),
        "fused_moe_kernel": (None, None),
    }
    classes = classify([(name, None) for name in expected])
    assert [(each.tile_m, each.tile_n) for each in classes] == list(expected.values())


@pytest.mark.parametrize(
    ("kineto", "nsight", "short"),
    [
        (
            "void at::native::elementwise_kernel<128, 2, at::native::gpu_kernel_impl_nocast<at::"
            "native::BinaryFunctor<float, float, float, binary_internal::MulFunctor<float> > >()",
            "void at::native::elementwise_kernel<(int)128, (int)2, void at::native::gpu_kernel_impl"
            "_nocast<at::native::BinaryFunctor<float, float, float, MulFunctor<float>>>(int, T3)",
            "elementwise_kernel<MulFunctor>",
        ),
        (
            "void at::native::(anonymous namespace)::CatArrayBatchedCopy<float, 4>(float*)",
            "void at::native::<unnamed>::CatArrayBatchedCopy<float, (int)4>(T1 *)",
            "CatArrayBatchedCopy",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32>(cutlass_80_simt_sgemm::Params)",
            "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32>(T1::Params)",
            "cutlass_80_simt_sgemm_128x32",
        ),
    ],
)
def test_short_names_are_the_same_under_both_profilers(kineto, nsight, short):
    assert parse_kernel_name(kineto).short == parse_kernel_name(nsight).short == short


def test_a_long_name_keeps_both_ends():
    short = parse_kernel_name(f"triton_poi_fused{'_add_mul' * 20}_17").short
    assert len(short) == SHORT_LENGTH
    assert short.startswith("triton_poi_fused_add") and short.endswith("mul_17")


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")]
)
def test_a_users_rules_come_first_as_a_spreadsheet_saves_them(tmp_path, delimiter, encoding):
    lines = [
        "Name|Operator|Owner|Kind|Precision|Tail|Note|",
        '"^x{1,2}T_\'"||tensor_core|gemm|BF16|FALSE|écrit|',
        "|||||||",
        "sgemm|^my::|memory_bound|layout",
    ]
    path = tmp_path / "rules.csv"
    path.write_bytes("\r\n".join(lines).replace("|", delimiter).encode(encoding))
    classes = classify([("XXT_'", None), ("sgemm", "my::op"), ("sgemm", None)], path)
    assert [described(each) for each in classes] == [
        "tensor_core gemm bf16",
        "memory_bound layout",
        "other_matmul gemm fp32",
    ]


@pytest.mark.parametrize("arguments", ["int*", "void**, int**", "void (*)(int)"])
def test_a_pasted_name_matches_itself_whatever_its_pointers(tmp_path, arguments):
    name, path = f"void mine<false>({arguments})", tmp_path / "rules.csv"
    path.write_text(f'name,owner,kind\n"{name}",memory_bound,indexing')
    classes = classify([(name, None), (name.replace("false", "true"), None)], path)
    assert list(map(described, classes)) == ["memory_bound indexing", "other_compute unclassified"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "first line must name the columns"),
        ("pattern,class\nx,y", "first line must name the columns"),
        ("name,owner,kind\n\n(x,tensor_core,gemm", r"line 3: '\(x' is not an RE2"),
        ("name,owner,kind\n*gemm*,tensor_core,gemm", "is not an RE2"),
        ("name,owner,kind\nx(?=y),tensor_core,gemm", "is not an RE2"),
        ("name,owner,kind\nx,matmul,gemm", "line 2: the owner is 'matmul'"),
        ("name,owner,kind\nx,memory_bound,gemm", "memory_bound takes elementwise"),
        ("name,owner,kind\n,tensor_core,gemm", "no pattern"),
        ("name,owner,kind\nx{1,2},tensor_core,gemm", "column 4: more cells"),
        ("name,owner,kind,precision\nx,tensor_core,gemm,half", "the precision is 'half'"),
        ("name,owner,kind,precision\nx,memory_bound,norm,fp8", "only a matmul"),
        ("name,owner,kind,tail\nx,tensor_core,gemm,yes", "owner other_matmul"),
        ("name,owner,kind,tail\nx,other_matmul,gemm,maybe", "write yes"),
        (None, "Cannot read"),
    ],
)
def test_bad_rules(tmp_path, text, message):
    path = tmp_path / "rules.csv"
    if text is not None:
        path.write_text(text)
    with pytest.raises(InputError, match=message):
        classify([("x", None)], path)


TIME_BY_KERNEL_AND_OPERATOR = """
    SELECT any_value(kernel.text), any_value(operator.text), sum(time_ns)
    FROM (
        SELECT a.name_id, a.end_ns - a.start_ns AS time_ns, (
            SELECT arg_max(r.name_id, r.start_ns) FROM host_range r
            WHERE r.kind = 'operator' AND (r.process_id, r.thread) = (c.process_id, c.thread)
                AND c.start_ns BETWEEN r.start_ns AND r.end_ns
        ) AS operator_id
        FROM activity a LEFT JOIN host_call c USING (process_id, correlation)
        WHERE a.kind = 'kernel'
    ) work
    JOIN label kernel USING (name_id)
    LEFT JOIN label operator ON operator.name_id = operator_id
    GROUP BY work.name_id, operator_id
"""


@pytest.mark.parametrize(
    "trace",
    [
        "nsys/vit_h100_1_loader_bound.sqlite",
        "nsys/vit_h100_2_dali_tf32.sqlite",
        "nsys/vit_h100_3_bf16.sqlite",
        "nsys/vit_h100_4_bf16_compile.sqlite",
        "nsys/vit_h100_ddp2_fp16.sqlite",
        "nsys/cs336_small_a100_shapes.sqlite",
        "nsys/cs336_small_a10.nsys-rep",
        "nsys/unet3d_a100_ddp4.nsys-rep",
        "nsys/mnist_a100_gpu_metrics.nsys-rep",
        "torch/nanogpt_h100_8rank/rank0.json.gz",
        "torch/nanogpt_h100_overlap_after.json.gz",
        "torch/deepseek_v3_moe_h800_fp8.json.gz",
        "torch/resnet50_v100_workers0_2021.json.gz",
        "torch/resnet50_bare_array_2020.json.gz",
        "torch/resnet_mi300_checkpointing.json.gz",
        "torch/recsys_a100_rank_of_8.json.gz",
        "torch/pipelined_a100_rank_of_16.json.gz",
        "torch/cnn_amd_ddp4_merged.json.gz",
    ],
)
def test_names_alone_classify_a_real_training_trace(traces, trace, request):
    if trace.endswith(".nsys-rep"):
        request.getfixturevalue("nsys")
    with empty_store() as con:
        load(con, traces / trace, 0, RunOptions())
        rows = con.execute(TIME_BY_KERNEL_AND_OPERATOR).fetchall()
    pairs = list({(name, each) for name, operator, _ in rows for each in (operator, None)})
    owner = {pair: each.owner for pair, each in zip(pairs, classify(pairs), strict=True)}
    compute = sum(time for name, _, time in rows if owner[name, None] != "comm_exposed")
    unclassified = sum(time for name, _, time in rows if owner[name, None] == "other_compute")
    differing = sum(time for name, op, time in rows if owner[name, None] != owner[name, op])
    assert unclassified < 0.02 * compute
    assert differing < 0.01 * compute

/// Stands in for libcublas. NVIDIA's header checks the signatures. The system's Fortran BLAS, whose
/// conventions cuBLAS copies, checks the sizes and does the arithmetic.
#include <cstdint>

#include <cublas_v2.h>

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): these are
// the libraries' names.
struct cublasContext {
  bool has_workspace = false;
};

extern "C" {

void dgemm_(const char* op_a, const char* op_b, const int* m, const int* n, const int* k, const double* alpha,
            const double* a, const int* lda, const double* b, const int* ldb, const double* beta, double* c,
            const int* ldc);
void dtrsm_(const char* side, const char* triangle, const char* op, const char* diagonal, const int* m,
            const int* n, const double* alpha, const double* a, const int* lda, double* b, const int* ldb);

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t /*stream*/) {
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t /*bytes*/) {
  handle->has_workspace = reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0;
  return handle->has_workspace ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

// These two refuse to fall back on the handle's own workspace, which streams may not share.

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t op_a,
                                         cublasOperation_t op_b, int m, int n, int k, const double* alpha,
                                         const double* a, int lda, long long stride_a, const double* b,
                                         int ldb, long long stride_b, const double* beta, double* c, int ldc,
                                         long long stride_c, int count) {
  if (!handle->has_workspace) return CUBLAS_STATUS_NOT_INITIALIZED;
  for (int i = 0; i < count; ++i) {
    dgemm_(op_a == CUBLAS_OP_N ? "N" : "T", op_b == CUBLAS_OP_N ? "N" : "T", &m, &n, &k, alpha,
           a + i * stride_a, &lda, b + i * stride_b, &ldb, beta, c + i * stride_c, &ldc);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDtrsmBatched(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t triangle,
                                  cublasOperation_t op, cublasDiagType_t diagonal, int m, int n,
                                  const double* alpha, const double* const a[], int lda, double* const b[],
                                  int ldb, int count) {
  if (!handle->has_workspace) return CUBLAS_STATUS_NOT_INITIALIZED;
  for (int i = 0; i < count; ++i) {
    dtrsm_(side == CUBLAS_SIDE_LEFT ? "L" : "R", triangle == CUBLAS_FILL_MODE_LOWER ? "L" : "U",
           op == CUBLAS_OP_N ? "N" : "T", diagonal == CUBLAS_DIAG_UNIT ? "U" : "N", &m, &n, alpha, a[i], &lda,
           b[i], &ldb);
  }
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

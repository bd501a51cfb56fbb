; Which accesses get a check. Each has a size of its own, which the call that reports it names.
target triple = "x86_64-unknown-linux-gnu"

@global = global i64 0
declare void @unknown()
declare void @abort() noreturn
declare void @free(ptr)
declare ptr @malloc(i64)
declare i64 @strlen(ptr)
declare i32 @getline(ptr, i32)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.masked.store.v2i32.p0(<2 x i32>, ptr, i32, <2 x i1>)

; CHECK-LABEL: define void @one_check_for_an_object(
; CHECK: %base = load i64, ptr @markus.tag_base
; CHECK: %tag = ashr i64 %{{.*}}, 36
; CHECK: icmp uge i64 %tag, -16
; CHECK: %shadow = load i8
; CHECK: tag_mismatch(i64 %{{.*}}, i64 1, i32 0)
; CHECK-NOT: tag_mismatch
define void @one_check_for_an_object(ptr %p) {
  %a = load i8, ptr %p
  %field = getelementptr i8, ptr %p, i64 100
  store i16 0, ptr %field
  ret void
}

; CHECK-LABEL: define void @locals_globals_and_fresh_blocks(
; CHECK-NOT: tag_mismatch
define void @locals_globals_and_fresh_blocks() {
  %local = alloca i64
  store i64 0, ptr %local
  store i64 0, ptr @global
  %block = call ptr @malloc(i64 8)
  store i64 0, ptr %block
  ret void
}

; CHECK-LABEL: define void @barriers(
; CHECK: tag_mismatch(i64 %{{.*}}, i64 1, i32 1)
; CHECK: tag_mismatch(i64 %{{.*}}, i64 2, i32 1)
; CHECK: tag_mismatch(i64 %{{.*}}, i64 4, i32 1)
; CHECK: tag_mismatch(i64 %{{.*}}, i64 8, i32 1)
; CHECK: tag_mismatch(i64 %{{.*}}, i64 16, i32 1)
define void @barriers(ptr %p) {
  store i8 0, ptr %p
  call void @unknown()
  store i16 0, ptr %p
  %heard = load atomic i64, ptr @global acquire, align 8
  store i32 0, ptr %p
  %flag = load volatile i64, ptr @global
  store i64 0, ptr %p
  call void @frees_it(ptr %p)
  store i128 0, ptr %p
  ret void
}

; CHECK-LABEL: define void @frees_it(
define void @frees_it(ptr %p) {
  call void @free(ptr %p)
  ret void
}

define void @frees_only_to_abort(i1 %bad) {
  br i1 %bad, label %fail, label %fine
fail:
  call void @unknown()
  call void @abort()
  unreachable
fine:
  ret void
}

; CHECK-LABEL: define void @harmless_call(
; CHECK: tag_mismatch(i64 %{{.*}}, i64 1, i32 1)
; CHECK-NOT: tag_mismatch
define void @harmless_call(ptr %p, i1 %bad) {
  store i8 0, ptr %p
  call void @frees_only_to_abort(i1 %bad)
  store i16 0, ptr %p
  call void @checked_by_callers(ptr %p, ptr %p)
  call void @checked_by_callers(ptr %p, ptr undef)
  ret void
}

; CHECK-LABEL: define void @other_caller(
define void @other_caller(ptr %p, ptr %q) {
  store i8 0, ptr %p
  call void @checked_by_callers(ptr %p, ptr %q)
  ret void
}

; CHECK-LABEL: define internal void @checked_by_callers(
; CHECK-NOT: i64 4, i32 1)
; CHECK: tag_mismatch(i64 %{{.*}}, i64 8, i32 1)
define internal void @checked_by_callers(ptr %always, ptr %sometimes) {
  store i32 0, ptr %always
  store i64 0, ptr %sometimes
  ret void
}

; CHECK-LABEL: define void @checked_on_one_path(
; CHECK: tag_mismatch(i64 %{{.*}}, i64 1, i32 1)
; CHECK: tag_mismatch(i64 %{{.*}}, i64 2, i32 1)
define void @checked_on_one_path(ptr %p, i1 %maybe) {
  br i1 %maybe, label %first, label %second
first:
  store i8 0, ptr %p
  br label %second
second:
  store i16 0, ptr %p
  ret void
}

; Only the first turn checks.
; CHECK-LABEL: define void @walk(
; CHECK: loop:
; CHECK: [[PASSED:%.*]] = phi i8 [ 0, %entry ], [ %
; CHECK: icmp eq i8 [[PASSED]], 0
; CHECK: tag_mismatch(i64 %{{.*}}, i64 1, i32 0)
define void @walk(ptr %start) {
entry:
  br label %loop
loop:
  %p = phi ptr [ %start, %entry ], [ %next, %loop ]
  %byte = load i8, ptr %p
  %next = getelementptr i8, ptr %p, i64 1
  %more = icmp ne i8 %byte, 0
  br i1 %more, label %loop, label %end
end:
  ret void
}

; Each turn has another object.
; CHECK-LABEL: define void @chase(
; CHECK-NOT: phi i8
; CHECK: tag_mismatch(i64 %{{.*}}, i64 8, i32 0)
define void @chase(ptr %start) {
entry:
  br label %loop
loop:
  %p = phi ptr [ %start, %entry ], [ %next, %loop ]
  %next = load ptr, ptr %p
  %more = icmp ne ptr %next, null
  br i1 %more, label %loop, label %end
end:
  ret void
}

; CHECK-LABEL: define void @lanes(
; CHECK-COUNT-2: select i1 %{{.*}}, ptr %{{.*}}, ptr @markus.unused_lane
; CHECK-COUNT-2: tag_mismatch(i64 %{{.*}}, i64 4, i32 1)
define void @lanes(ptr %p, <2 x i1> %mask) {
  call void @llvm.masked.store.v2i32.p0(<2 x i32> zeroinitializer, ptr %p, i32 4, <2 x i1> %mask)
  ret void
}

; This getline is the program's own.
; CHECK-LABEL: define void @library_calls(
; CHECK: call i64 @markus_rt_strlen(
; CHECK: call ptr @markus_rt_memcpy(
; CHECK: call i32 @getline(
define void @library_calls(ptr %p, ptr %q) {
  %length = call i64 @strlen(ptr %p)
  call void @llvm.memcpy.p0.p0.i64(ptr %q, ptr %p, i64 %length, i1 false)
  call i32 @getline(ptr %p, i32 80)
  ret void
}

; CHECK-LABEL: define void @exempt(
; CHECK-NOT: markus
; CHECK: ret void
define void @exempt(ptr %p) disable_sanitizer_instrumentation {
  store i8 0, ptr %p
  call i64 @strlen(ptr %p)
  ret void
}

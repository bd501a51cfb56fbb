; Which accesses get a probe, and which locals and globals get guards.
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

; CHECK-DAG: @counter = internal global i32 0
; CHECK-DAG: @placed = global [4 x i32] zeroinitializer, section "own"
; CHECK-DAG: @table = alias [256 x i32], getelementptr inbounds (i8, ptr @markus.globals, i64 64)
; CHECK-DAG: @markus.globals = private global <{ [64 x i8], [256 x i32], [64 x i8] }> zeroinit
@counter = internal global i32 0
@placed = global [4 x i32] zeroinitializer, section "own"
@table = global [256 x i32] zeroinitializer

declare void @use(ptr)

; Two probes serve every field between them, here and wherever this block has come first.
; CHECK-LABEL: @fields(
; CHECK: [[LOW:%.*]] = getelementptr i8, ptr %p, i64 7
; CHECK-NEXT: load volatile i8, ptr [[LOW]]
; CHECK-COUNT-2: call preserve_mostcc void @markus_rt_check
; CHECK: [[HIGH:%.*]] = getelementptr i8, ptr %p, i64 63
; CHECK-NEXT: load volatile i8, ptr [[HIGH]]
; CHECK-NOT: load volatile
; CHECK: ret void
define void @fields(ptr %p) {
  %a = load i64, ptr %p
  %middle = getelementptr i8, ptr %p, i64 24
  store i64 %a, ptr %middle
  %last = getelementptr i8, ptr %p, i64 56
  store i64 %a, ptr %last
  call void @use(ptr %p)
  br label %later
later:
  %other = getelementptr i8, ptr %p, i64 32
  store i64 %a, ptr %other
  ret void
}

; A red zone would fit between the outer two, so the middle one needs its own.
; CHECK-LABEL: @far_apart(
; CHECK-COUNT-3: load volatile i8
; CHECK: ret void
define void @far_apart(ptr %p) {
  store i8 0, ptr %p
  %middle = getelementptr i8, ptr %p, i64 30
  store i8 0, ptr %middle
  %last = getelementptr i8, ptr %p, i64 65
  store i8 0, ptr %last
  ret void
}

; What one branch has shown is no use to the other, nor after them.
; CHECK-LABEL: @branches(
; CHECK-COUNT-3: load volatile i8
; CHECK: ret void
define void @branches(ptr %p, i1 %which) {
  br i1 %which, label %left, label %right
left:
  store i8 1, ptr %p
  br label %after
right:
  store i8 2, ptr %p
  br label %after
after:
  store i8 3, ptr %p
  ret void
}

; A volatile place is not read an extra time.
; CHECK-LABEL: @device(
; CHECK-NEXT: load volatile i32, ptr %in
; CHECK-NOT: load
; CHECK: call preserve_mostcc void @markus_rt_check(ptr %out, i64 4, i32 1)
; CHECK-NEXT: store volatile
define void @device(ptr %in, ptr %out) {
  %value = load volatile i32, ptr %in
  store volatile i32 %value, ptr %out
  ret void
}

; CHECK-LABEL: @provably_safe(
; CHECK-NEXT: %local = alloca i32
; CHECK-NOT: markus_rt
; CHECK: ret void
define void @provably_safe(i8 %byte) {
  %local = alloca i32
  %index = zext i8 %byte to i64
  %entry = getelementptr [256 x i32], ptr @table, i64 0, i64 %index
  %value = load i32, ptr %entry
  store i32 %value, ptr %local
  store i32 %value, ptr @counter
  ret void
}

; CHECK-LABEL: @escaping_local(
; CHECK-NOT: alloca
; CHECK: call void @markus_rt_stack_grow(i32 2, i32 1)
; CHECK: store volatile i64 {{.*}}, ptr [[TOP:%[0-9]+]]
; CHECK: invoke void @use(ptr %local)
; CHECK: store volatile i64 [[BEFORE:%[0-9]+]], ptr [[TOP]]
; CHECK-NEXT: ret void
; CHECK: store volatile i64 [[BEFORE]], ptr [[TOP]]
; CHECK-NEXT: resume
define void @escaping_local() {
  %local = alloca [48 x i8]
  call void @use(ptr %local)
  ret void
}

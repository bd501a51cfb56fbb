; Each object names its protections in a note, and announces itself to the runtime.
target triple = "x86_64-pc-linux-gnu"

; CHECK: @markus.note.1 = linkonce_odr hidden constant [24 x i8]
; CHECK-SAME: c"\07\00\00\00\04\00\00\00\02\00\00\00markus\00\00\01\00\00\00"
; CHECK-SAME: section ".note.markus.protect", comdat, align 4
; CHECK: @llvm.global_ctors = {{.*}} @markus.module.1
; CHECK: call void @markus_rt_add_module(i32 1)

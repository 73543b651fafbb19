//! A GPU. The tests whose names have `cuda` need one, so they are ignored until `ci/gpu` asks for them.
//! Those here need none: they check the suite's PTX, and run the others behind a stand-in driver.

mod batches;
mod lives;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::{PTX, Scenario, prebuilt};

/// Makes tests that need a GPU.
macro_rules! on_cuda {
    ($($check:ident),* $(,)?) => {
        mod cuda {$(
            #[test]
            #[ignore = "`ci/gpu` runs it, and `gpu` behind a stand-in"]
            fn $check() {
                super::$check();
            }
        )*}
    };
}
use on_cuda;

/// Runs some of the ignored tests behind the stand-in, and returns how many.
fn stand_in(filter: &str) -> usize {
    let directory =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cuda-{}", filter.replace(':', "")));
    let (driver, image) = (directory.join("libcuda.so.1"), directory.join("unread.ptx"));
    let _ = fs::remove_dir_all(&directory);
    fs::create_dir_all(&directory).unwrap();
    fs::write(&image, ".entry codelet_resident").unwrap();
    let library = example_common::testing::newest_built("cuda-stand-in", "libcuda_stand_in", "so");
    std::os::unix::fs::symlink(library, driver).unwrap();

    let mut tests = Command::new(env::current_exe().unwrap());
    // A GPU's image has no C.
    tests.args([filter, "--ignored", "--skip=::native::", "--test-threads=1"]);
    let output = tests.env(PTX, image).env("LD_LIBRARY_PATH", directory).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{}: {text}", output.status);
    text.matches(" ... ok").count()
}

#[test]
fn its_own_tests_pass_behind_a_stand_in() {
    assert!(stand_in("::cuda::") >= 11);
    assert_eq!(stand_in("::a_full_gpu"), 1);
}

#[test]
fn the_conformance_suite_passes_behind_a_stand_in() {
    assert!(stand_in("::cuda_alone") >= 40);
}

#[test]
#[ignore = "`ci/soak` runs it"]
fn it_also_passes_beside_threads() {
    assert!(stand_in("::cuda_beside_threads") >= 40);
}

#[test]
fn a_machine_without_one_says_so() {
    let (status, said) =
        Scenario::start_after("export CUDA_VISIBLE_DEVICES=", "count", "cuda").finish();
    assert!(
        status == Some(2) && said.len() == 1 && said[0].contains("there is no GPU: "),
        "{said:?}"
    );
}

#[test]
fn the_suites_image_assembles_with_every_update_ordered() {
    let placement = prebuilt("cuda:1");
    let image = placement.split_once('=').unwrap().1;
    let text = fs::read_to_string(image).unwrap();
    let updates = Vec::from_iter(text.lines().filter_map(|line| line.split_once("\tatom.")));
    let is_ordered =
        |update: &str| ["acq", "rel"].iter().any(|ordering| update.starts_with(ordering));
    assert!(updates.len() > 10 && updates.iter().all(|(_, update)| is_ordered(update)));

    // With a smaller effort it takes a fraction of the time, and finds the same mistakes.
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/ptxas/ptxas");
    let mut ptxas = Command::new(if installed.exists() { &installed } else { Path::new("ptxas") });
    let output = ptxas
        .args(["-arch=sm_90", "--compile-only", "-O0", "-o", "/dev/null", image])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

//! The result of a factorisation, as text or JSON.

use std::fmt;

use example_common::Run;
use serde::Serialize;

#[derive(Serialize)]
pub struct Summary {
    pub n: usize,
    pub logdet: f64,
    pub residual: f64,
    pub tile: usize,
    pub tasks: u64,
    pub gflops: f64,
    #[serde(flatten)]
    pub run: Run,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { n, logdet, residual, tile, gflops, run, .. } = self;
        writeln!(f, "matrix    {n} x {n}, in tiles of {tile}")?;
        writeln!(f, "logdet    {logdet}")?;
        writeln!(f, "residual  {residual:.1e}")?;
        writeln!(f, "speed     {gflops:.2} GFLOP/s")?;
        write!(f, "{run}")
    }
}

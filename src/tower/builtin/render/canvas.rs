//! The picture being drawn: a colour, a depth and an owner for each pixel.

use std::ops::Range;

use super::camera::{Camera, FOCAL_LENGTH, HORIZON, rows_between};
use super::texture::{Light, Packed, Texture, fixed, is_opaque};
use super::{Thing, View};
use crate::Frame;
use crate::builtin::geometry::{Ray, Rect};

const RUN_BITS: u32 = 12;
/// For each row, how far ahead its line of sight runs while it drops by one unit. The second copy is
/// in fixed point, as converting floats for each pixel would take most of a frame's time.
const RUNS: [(f32, u32); Frame::SIDE] = {
    let mut runs = [(0.0, 0); Frame::SIDE];
    let mut row = 0;
    while row < Frame::SIDE {
        let run = FOCAL_LENGTH / (row as f32 + 0.5 - HORIZON);
        runs[row] = (run, (run * (1 << RUN_BITS) as f32) as i32 as u32);
        row += 1;
    }
    runs
};

/// Which [`Thing`] a pixel shows. It is kept in the top byte of the pixel's colour.
#[derive(Clone, Copy)]
pub struct Owner(u32);

impl Owner {
    pub const SCENERY: Self = Self(0);
}

/// How a surface is coloured.
#[derive(Clone, Copy)]
pub struct Paint<'a> {
    pub texture: &'a Texture,
    pub light: Light,
    pub owner: Owner,
}

#[derive(Clone, Copy)]
struct Pixel {
    colour: Packed,
    depth: f32,
}

impl Pixel {
    fn cover(&mut self, depth: f32, texel: Packed, paint: Paint) {
        if depth < self.depth && is_opaque(texel) {
            *self = Self { colour: paint.light.shine_on(texel) | paint.owner.0, depth };
        }
    }
}

pub struct Canvas<'a> {
    pub camera: &'a Camera,
    rays: Vec<Ray>,
    columns: Vec<[Pixel; Frame::SIDE]>,
    things: Vec<Thing>,
}

impl<'a> Canvas<'a> {
    /// `sky` has a colour for each row.
    pub fn new(camera: &'a Camera, sky: &[Packed; Frame::SIDE]) -> Self {
        let column = sky.map(|colour| Pixel { colour, depth: f32::INFINITY });
        let rays = (0..Frame::SIDE).map(|column| camera.ray(column)).collect();
        Self { camera, rays, columns: vec![column; Frame::SIDE], things: Vec::new() }
    }

    pub fn ray(&self, column: usize) -> Ray {
        self.rays[column]
    }

    pub fn owner(&mut self, thing: Thing) -> Owner {
        let index = self.things.iter().position(|&known| known == thing).unwrap_or_else(|| {
            self.things.push(thing);
            self.things.len() - 1
        });
        Owner((index as u32 + 1) << 24)
    }

    /// Draws the part between `heights` of an upright surface whose texture spans `extent` in height.
    /// `across` is the texture's x.
    pub fn upright(
        &mut self,
        column: usize,
        depth: f32,
        heights: Range<f32>,
        extent: Range<f32>,
        across: f32,
        paint: Paint,
    ) {
        let camera = self.camera;
        let rows = rows_between(camera.row(heights.end, depth), camera.row(heights.start, depth));
        let footprint = depth / (FOCAL_LENGTH * (extent.end - extent.start));
        let level = paint.texture.level(footprint);
        let first = (camera.row(extent.start, depth) - rows.start as f32 - 0.5) * footprint;
        // Rounded down, so that the last row cannot wrap to the texture's top.
        let (x, mut y, descent) = (fixed(across), fixed(first.min(0.9999)), fixed(footprint));
        for pixel in &mut self.columns[column][rows] {
            pixel.cover(depth, level.texel(x, y), paint);
            y = y.saturating_sub(descent);
        }
    }

    /// Draws a level surface between two depths. Its texture covers `tile`, and repeats beyond it.
    pub fn level(
        &mut self,
        column: usize,
        height: f32,
        depths: Range<f32>,
        tile: Rect,
        paint: Paint,
    ) {
        let rows = self.camera.level_rows(height, &depths);
        let ray = self.rays[column];
        let scale = (2.0 * tile.half).recip();
        let (origin, direction) = ((ray.origin - tile.centre) * scale + 0.5, ray.direction * scale);
        let drop = self.camera.height - height;
        // Seen at a slant, a pixel covers more than its width.
        let footprint = 1.5 * scale.x / FOCAL_LENGTH;
        let origin = origin.to_array().map(fixed);
        let pace =
            (direction * drop * (1_u32 << (u32::BITS - RUN_BITS)) as f32).as_ivec2().as_uvec2();
        for (pixel, &(run, fixed_run)) in
            self.columns[column][rows.clone()].iter_mut().zip(&RUNS[rows])
        {
            let depth = drop * run;
            let x = pace.x.wrapping_mul(fixed_run).wrapping_add(origin[0]);
            let y = pace.y.wrapping_mul(fixed_run).wrapping_add(origin[1]);
            pixel.cover(depth, paint.texture.level(footprint * depth).texel(x, y), paint);
        }
    }

    /// Replaces the ground between two depths with a black void, which anything may be drawn over.
    pub fn dig(&mut self, column: usize, depths: &Range<f32>, owner: Owner) {
        let rows = self.camera.level_rows(0.0, depths);
        let nearest_ground = depths.start;
        for pixel in
            self.columns[column][rows].iter_mut().filter(|pixel| pixel.depth >= nearest_ground)
        {
            *pixel = Pixel { colour: owner.0, depth: f32::INFINITY };
        }
    }

    /// Darkens what is drawn on the ground between two depths.
    pub fn shade(&mut self, column: usize, depths: Range<f32>, light: Light) {
        for pixel in &mut self.columns[column][self.camera.level_rows(0.0, &depths)] {
            pixel.colour = light.shine_on(pixel.colour) | pixel.colour & 0xFF00_0000;
        }
    }

    pub fn finish(self) -> View {
        let mut frame = Frame::black();
        let mut counts = [0_u32; 256];
        let (rows, _) = frame.bytes_mut().as_chunks_mut::<3>().0.as_chunks_mut::<{ Frame::SIDE }>();
        for (row, outputs) in rows.iter_mut().enumerate().skip(Frame::BAR_ROWS) {
            for (output, column) in outputs.iter_mut().zip(&self.columns) {
                let [red, green, blue, owner] = column[row].colour.to_le_bytes();
                *output = [red, green, blue];
                if owner != 0 {
                    counts[usize::from(owner)] += 1;
                }
            }
        }
        let counted = self.things.into_iter().zip(&counts[1..]);
        let visible = counted
            .filter(|&(thing, &count)| count >= thing.least_pixels())
            .map(|(thing, _)| thing);
        View { frame, visible: visible.collect() }
    }
}

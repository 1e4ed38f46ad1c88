//! The picture being drawn: a colour, a depth and an owner for each pixel.

use std::ops::Range;

use super::camera::{Camera, FOCAL_LENGTH, HORIZON, rows_between};
use super::texture::{Light, Packed, Texture, fixed, is_opaque};
use super::{Object, View};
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

/// Which [`Object`] a pixel shows. It is kept in the top byte of the pixel's colour.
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

/// Colours apart from depths, as finishing the picture reads only colours.
#[derive(Clone)]
struct Column {
    colours: [Packed; Frame::SIDE],
    depths: [f32; Frame::SIDE],
}

impl Column {
    fn cover(&mut self, row: usize, depth: f32, texel: Packed, paint: Paint) {
        if depth < self.depths[row] && is_opaque(texel) {
            self.colours[row] = paint.light.shine_on(texel) | paint.owner.0;
            self.depths[row] = depth;
        }
    }

    /// Adds its pixels below the bars to the counts by owner.
    fn count_owners(&self, counts: &mut [u32; 256]) {
        let scene = &self.colours[Frame::BAR_ROWS..];
        let owner = |colour: Packed| colour >> 24;
        if owner(scene.iter().fold(0, |all, colour| all | colour)) != Owner::SCENERY.0 {
            for run in scene.chunk_by(|&above, &below| owner(above) == owner(below)) {
                counts[owner(run[0]) as usize] += run.len() as u32;
            }
        }
    }
}

pub struct Canvas<'a> {
    pub camera: &'a Camera,
    rays: Vec<Ray>,
    columns: Vec<Column>,
    things: Vec<Object>,
}

impl<'a> Canvas<'a> {
    /// `sky` has a colour for each row.
    pub fn new(camera: &'a Camera, sky: &[Packed; Frame::SIDE]) -> Self {
        let column = Column { colours: *sky, depths: [f32::INFINITY; Frame::SIDE] };
        let rays = (0..Frame::SIDE).map(|column| camera.ray(column)).collect();
        Self { camera, rays, columns: vec![column; Frame::SIDE], things: Vec::new() }
    }

    pub fn ray(&self, column: usize) -> Ray {
        self.rays[column]
    }

    pub fn owner(&mut self, thing: Object) -> Owner {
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
        let x = fixed(across);
        let mut y = fixed(first.min(0.9999));
        let descent = fixed(footprint);
        let column = &mut self.columns[column];
        for row in rows {
            column.cover(row, depth, level.texel(x, y), paint);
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
        let column = &mut self.columns[column];
        for row in rows {
            let (run, fixed_run) = RUNS[row];
            let depth = drop * run;
            let x = pace.x.wrapping_mul(fixed_run).wrapping_add(origin[0]);
            let y = pace.y.wrapping_mul(fixed_run).wrapping_add(origin[1]);
            column.cover(row, depth, paint.texture.level(footprint * depth).texel(x, y), paint);
        }
    }

    /// Replaces the ground between two depths with a black void, which anything may be drawn over.
    pub fn dig(&mut self, column: usize, depths: &Range<f32>, owner: Owner) {
        let column = &mut self.columns[column];
        let nearest_ground = depths.start;
        for row in self.camera.level_rows(0.0, depths) {
            if column.depths[row] >= nearest_ground {
                column.colours[row] = owner.0;
                column.depths[row] = f32::INFINITY;
            }
        }
    }

    /// Darkens what is drawn on the ground between two depths.
    pub fn shade(&mut self, column: usize, depths: Range<f32>, light: Light) {
        for colour in &mut self.columns[column].colours[self.camera.level_rows(0.0, &depths)] {
            *colour = light.shine_on(*colour) | *colour & 0xFF00_0000;
        }
    }

    pub fn finish(self) -> View {
        const ROW_BYTES: usize = 3 * Frame::SIDE;
        let mut frame = Frame::black();
        let (rows, _) = frame.bytes_mut().as_chunks_mut::<ROW_BYTES>();
        for (row, output) in rows.iter_mut().enumerate().skip(Frame::BAR_ROWS) {
            // One store for each pixel, whose fourth byte the next pixel overwrites.
            let mut bytes = [0; ROW_BYTES + 1];
            for (index, column) in self.columns[..Frame::SIDE].iter().enumerate() {
                bytes[3 * index..][..4].copy_from_slice(&column.colours[row].to_le_bytes());
            }
            output.copy_from_slice(&bytes[..ROW_BYTES]);
        }
        let mut counts = [0; 256];
        self.columns.iter().for_each(|column| column.count_owners(&mut counts));
        let counted = self.things.into_iter().zip(&counts[1..]);
        let visible = counted
            .filter(|&(thing, &count)| count >= thing.least_pixels())
            .map(|(thing, _)| thing);
        View { frame, visible: visible.collect() }
    }
}

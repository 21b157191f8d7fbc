// Draws the clouds and meshes of the selected sample side by side, with one shared camera.
"use strict";

const CANVAS_SIZE = 460;
const INT16_MAX = 32767;
const HUES = { scan: 25, target: 140 };
const DEFAULT_HUE = 215;
const DEFAULT_MESH_COLOR = [110, 160, 235];
const DENSE_POINT_COUNT = 4096; // larger clouds get smaller dots
const DRAG_PIXELS_PER_RADIAN = 100;

const samples = JSON.parse(document.getElementById("samples").textContent);
const sampleSelect = document.getElementById("sample");
const container = document.getElementById("clouds");
const colorCheckboxes = ["uncertainty", "colors"].map((id) => document.getElementById(id));
let yaw = -0.9;
let pitch = 0.4;
let views = [];

function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

// Returns [x, y, z, offset] for each point: camera coordinates, and its offset in flat arrays.
function rotatePoints(points) {
  const sinYaw = Math.sin(yaw);
  const cosYaw = Math.cos(yaw);
  const sinPitch = Math.sin(pitch);
  const cosPitch = Math.cos(pitch);
  const rotated = [];
  for (let offset = 0; offset < points.length; offset += 3) {
    const x = points[offset] / INT16_MAX;
    const y = points[offset + 1] / INT16_MAX;
    const z = points[offset + 2] / INT16_MAX;
    const right = x * cosYaw + z * sinYaw;
    const forward = z * cosYaw - x * sinYaw;
    const up = y * cosPitch - forward * sinPitch;
    rotated.push([right, up, y * sinPitch + forward * cosPitch, offset]);
  }
  return rotated;
}

function toPixelCoordinates([x, y, z]) {
  return [(0.5 + x) * CANVAS_SIZE, (0.5 - y) * CANVAS_SIZE, z];
}

function computeFaceNormal([a, b, c]) {
  const cross = (j, k) => (b[j] - a[j]) * (c[k] - a[k]) - (b[k] - a[k]) * (c[j] - a[j]);
  return [cross(1, 2), cross(2, 0), cross(0, 1)];
}

function shadeVertex([x, y, z], color) {
  const diffuse = Math.max(0, (0.5 * y - 0.3 * x + 0.81 * z) / (Math.hypot(x, y, z) || 1));
  return Array.from(color, (value) => value * (0.35 + 0.75 * diffuse));
}

function rasterizeTriangle(image, zBuffer, corners, colors) {
  const [[ax, ay, az], [bx, by, bz], [cx, cy, cz]] = corners;
  const area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay);
  const minX = Math.max(0, Math.ceil(Math.min(ax, bx, cx)));
  const minY = Math.max(0, Math.ceil(Math.min(ay, by, cy)));
  const maxX = Math.min(CANVAS_SIZE - 1, Math.max(ax, bx, cx));
  const maxY = Math.min(CANVAS_SIZE - 1, Math.max(ay, by, cy));
  for (let y = minY; y <= maxY; y++) {
    for (let x = minX; x <= maxX; x++) {
      // Barycentric coordinates.
      const u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area;
      const v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area;
      const w = 1 - u - v;
      const z = u * az + v * bz + w * cz;
      const pixel = y * CANVAS_SIZE + x;
      if (Math.min(u, v, w) < -1e-6 || z <= zBuffer[pixel]) continue;
      zBuffer[pixel] = z;
      for (let channel = 0; channel < 3; channel++) {
        image.data[4 * pixel + channel] =
          u * colors[0][channel] + v * colors[1][channel] + w * colors[2][channel];
      }
      image.data[4 * pixel + 3] = 255;
    }
  }
}

// A software rasterizer: a canvas is too slow for so many paths, and WebGL may be unavailable.
function drawMesh({ context, faces }, vertices, colors) {
  const normals = vertices.map(() => [0, 0, 0]);
  const frontFaces = [];
  for (let offset = 0; offset < faces.length; offset += 3) {
    const face = Array.from(faces.subarray(offset, offset + 3));
    const normal = computeFaceNormal(face.map((index) => vertices[index]));
    for (const index of face) normal.forEach((value, axis) => (normals[index][axis] += value));
    if (normal[2] > 0) frontFaces.push(face);
  }
  const shadedColors = normals.map((normal, index) =>
    shadeVertex(normal, colors ? colors.subarray(3 * index, 3 * index + 3) : DEFAULT_MESH_COLOR),
  );
  const image = new ImageData(CANVAS_SIZE, CANVAS_SIZE);
  const zBuffer = new Float32Array(CANVAS_SIZE * CANVAS_SIZE).fill(-Infinity);
  for (const face of frontFaces) {
    const corners = face.map((index) => toPixelCoordinates(vertices[index]));
    rasterizeTriangle(image, zBuffer, corners, face.map((index) => shadedColors[index]));
  }
  context.putImageData(image, 0, 0);
}

function drawPoints({ context, measuredCount, hue }, points, colors) {
  const dotSize = points.length > DENSE_POINT_COUNT ? 2.5 : 4;
  context.clearRect(0, 0, CANVAS_SIZE, CANVAS_SIZE);
  for (const point of points.sort((a, b) => a[2] - b[2])) {
    const [x, y, z] = toPixelCoordinates(point);
    const offset = point[3];
    context.fillStyle = colors
      ? `rgb(${colors[offset]} ${colors[offset + 1]} ${colors[offset + 2]})`
      : `hsl(${offset < 3 * measuredCount ? HUES.scan : hue} 65% ${Math.round(48 - 55 * z)}%)`;
    context.fillRect(x - dotSize / 2, y - dotSize / 2, dotSize, dotSize);
  }
}

function drawViews() {
  for (const view of views) {
    const colors =
      colorCheckboxes.map(({ id, checked }) => checked && view.colorLayers[id]).find(Boolean) ??
      view.objectColors;
    const drawView = view.faces ? drawMesh : drawPoints;
    drawView(view, rotatePoints(view.points), colors);
  }
}

function createView({ label, note, points, faces, measured, ...layers }) {
  const figure = container.appendChild(document.createElement("figure"));
  const canvas = figure.appendChild(document.createElement("canvas"));
  canvas.width = CANVAS_SIZE;
  canvas.height = CANVAS_SIZE;
  figure.appendChild(document.createElement("figcaption")).innerText = `${label}\n${note}`;
  return {
    context: canvas.getContext("2d"),
    points: new Int16Array(decodeBase64(points).buffer),
    faces: faces && new Uint16Array(decodeBase64(faces).buffer),
    colorLayers: Object.fromEntries(
      colorCheckboxes.map(({ id }) => [id, layers[id] && decodeBase64(layers[id])]),
    ),
    objectColors: layers.objects && decodeBase64(layers.objects),
    measuredCount: measured,
    hue: HUES[label] ?? DEFAULT_HUE,
  };
}

function showSelectedSample() {
  container.replaceChildren();
  views = samples[sampleSelect.selectedIndex].clouds.map(createView);
  for (const { id, parentElement } of colorCheckboxes) {
    parentElement.hidden = !views.some(({ colorLayers }) => colorLayers[id]);
  }
  drawViews();
}

container.addEventListener("pointermove", (event) => {
  if (!event.buttons) return;
  yaw += event.movementX / DRAG_PIXELS_PER_RADIAN;
  pitch += event.movementY / DRAG_PIXELS_PER_RADIAN;
  drawViews();
});
for (const { name } of samples) sampleSelect.add(new Option(name));
sampleSelect.addEventListener("change", showSelectedSample);
for (const checkbox of colorCheckboxes) checkbox.addEventListener("change", drawViews);
showSelectedSample();

// Draws the map on a canvas. force-graph lays it out, and handles dragging and zooming.

import { shorten, words } from "./ui.js";

// force-graph empties its element through innerHTML. No other markup gets through.
globalThis.trustedTypes?.createPolicy("default", { createHTML: (markup) => (markup ? null : "") });

const FADED = 0.25;
const COLOURS = new Map([
  ["memory", "#14b8a6"],
  ["person", "#f59e0b"],
  ["organisation", "#3b82f6"],
  ["place", "#84cc16"],
  ["tool", "#ec4899"],
  ["event", "#f97316"],
  ["source", "#94a3b8"],
]);

export const group = (node) => ({ entity: node.type, memory: "memory" })[node.kind] ?? "source";
export const colour = (name) => COLOURS.get(name) ?? "#8b5cf6";

const radius = (node) => (node.kind === "entity" ? 5 : 3.5) + Math.min(5, Math.log2(1 + node.degree) / 1.5);

export async function createDrawing(element, { onPick }) {
  await import("./vendor/force-graph.js");
  const graph = new globalThis.ForceGraph(element);
  const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
  const drawn = { nodes: new Map(), links: new Map() };
  let states = new Map();
  let selected, hovered, style, labelled;
  let untouched = true;
  let awake;

  // A still picture is not drawn again, but a fade takes many frames.
  function wake() {
    graph.autoPauseRedraw(false);
    clearTimeout(awake);
    awake = setTimeout(() => graph.autoPauseRedraw(true), 1200);
  }

  function fade(item) {
    const wanted = { holds: 1, ended: FADED, unborn: 0 }[states.get(item.id)] ?? 0;
    item.alpha = calm ? wanted : (item.alpha ?? wanted) + (wanted - (item.alpha ?? wanted)) * 0.25;
    return item.alpha;
  }

  const focus = () => hovered ?? selected;
  const touches = (link) => [link.source.id, link.target.id].includes(focus());

  /** A label that would cover another is left out. */
  function write(canvas, text, x, y, size, fill) {
    if (!Number.isFinite(x)) return;
    canvas.font = `500 ${size}px ${style.fontFamily}`;
    const half = canvas.measureText(text).width / 2;
    if (labelled.some((box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < size * 1.15)) return;
    labelled.push({ x, y, half });
    Object.assign(canvas, { textAlign: "center", textBaseline: "middle", lineJoin: "round", lineWidth: size / 3 });
    Object.assign(canvas, { strokeStyle: style.backgroundColor, fillStyle: fill });
    canvas.setLineDash([]);
    canvas.strokeText(text, x, y);
    canvas.fillText(text, x, y);
  }

  function drawLabels(canvas, zoom) {
    labelled = [];
    const rank = (node) => (node.id === focus()) * 1e9 + (node.kind === "entity") * 1e6 + node.degree;
    const nodes = [...drawn.nodes.values()].sort((a, b) => rank(b) - rank(a));
    const name = (node) => {
      canvas.globalAlpha = Math.min(1, node.alpha * 1.8);
      const text = shorten(node.label, node.id === focus() ? 70 : 26);
      const fill = node.kind === "entity" || node.id === focus() ? style.color : style.borderTopColor;
      if (node.alpha > 0.05) write(canvas, text, node.x, node.y + radius(node) + 9 / zoom, 12 / zoom, fill);
    };
    const main = (node) => node.kind === "entity" || node.id === focus();
    nodes.filter(main).forEach(name);
    for (const link of drawn.links.values()) {
      if (link.kind === "mention" || !(link.alpha > 0.05) || !(zoom > 0.9 || touches(link))) continue;
      const { source, target } = link;
      canvas.globalAlpha = Math.min(1, link.alpha * 1.8);
      write(canvas, words(link.label), (source.x + target.x) / 2, (source.y + target.y) / 2, 10.5 / zoom, style.caretColor);
    }
    if (zoom > 0.9) nodes.filter((node) => !main(node)).forEach(name);
    canvas.globalAlpha = 1;
  }

  function drawLink(link, canvas, zoom) {
    const { source, target } = link;
    const strong = link.kind !== "mention";
    const angle = Math.atan2(target.y - source.y, target.x - source.x);
    canvas.globalAlpha = fade(link) * (touches(link) ? 1 : strong ? 0.7 : 0.3);
    canvas.strokeStyle = canvas.fillStyle = strong ? style.caretColor : style.borderTopColor;
    canvas.lineWidth = (strong ? 1.6 : 1) / zoom;
    canvas.setLineDash(states.get(link.id) === "ended" ? [4 / zoom, 4 / zoom] : []);
    canvas.beginPath();
    canvas.moveTo(source.x, source.y);
    canvas.lineTo(target.x, target.y);
    canvas.stroke();
    if (!strong) return;
    const before = (distance, turn) => [target.x - distance * Math.cos(angle + turn), target.y - distance * Math.sin(angle + turn)];
    canvas.beginPath();
    for (const [more, turn] of [[0, 0], [5, 0.18], [5, -0.18]]) canvas.lineTo(...before(radius(target) + 1 + more, turn));
    canvas.fill();
  }

  function disc(canvas, node, size, fill) {
    canvas.fillStyle = fill;
    canvas.beginPath();
    canvas.arc(node.x, node.y, size, 0, 2 * Math.PI);
    canvas.fill();
  }

  function drawNode(node, canvas) {
    const alpha = fade(node);
    canvas.globalAlpha = alpha * 0.25;
    if ([selected, hovered].includes(node.id)) disc(canvas, node, radius(node) + 4, colour(group(node)));
    canvas.globalAlpha = Math.min(1, alpha / FADED);
    disc(canvas, node, radius(node), style.backgroundColor);
    canvas.globalAlpha = alpha;
    disc(canvas, node, radius(node), colour(group(node)));
  }

  function fit(milliseconds = 0) {
    const box = graph.getGraphBbox();
    if (!Number.isFinite(box?.x[0])) return;
    const room = (pixels, [from, to], margin) => Math.max(40, pixels - margin) / (to - from + 1);
    graph.centerAt((box.x[0] + box.x[1]) / 2, (box.y[0] + box.y[1]) / 2, milliseconds);
    graph.zoom(Math.min(2.5, room(graph.width(), box.x, 130), room(graph.height(), box.y, 80)), milliseconds);
  }

  graph
    .nodeLabel(() => "")
    .linkLabel(() => "")
    .nodeCanvasObject(drawNode)
    .linkCanvasObject(drawLink)
    .linkPointerAreaPaint(() => {})
    .nodePointerAreaPaint((node, fill, canvas) => states.get(node.id) !== "unborn" && disc(canvas, node, radius(node) + 5, fill))
    .onRenderFramePre(() => (style = getComputedStyle(element)))
    .onRenderFramePost(drawLabels)
    .onNodeHover((node) => wake((hovered = node?.id)))
    .onNodeClick((node) => onPick(node.id))
    .onBackgroundClick(() => onPick())
    .onEngineTick(() => untouched && fit())
    .warmupTicks(calm ? 150 : 30)
    .cooldownTicks(calm ? 1 : 150);
  graph.d3Force("charge").strength(-170).distanceMax(260);
  graph.d3Force("link").distance((link) => (link.kind === "mention" ? 40 : 75));
  // Without this, parts that share no edge would drift apart.
  graph.d3Force("gather", (heat) => {
    for (const node of drawn.nodes.values()) {
      node.vx -= node.x * heat * 0.035;
      node.vy -= node.y * heat * 0.06;
    }
  });
  for (const name of ["pointerdown", "wheel"]) element.addEventListener(name, () => (untouched = false), { passive: true });

  const resizing = new ResizeObserver(() => {
    graph.width(element.clientWidth).height(element.clientHeight);
    if (untouched) fit();
  });
  const theming = new MutationObserver(wake);
  resizing.observe(element);
  theming.observe(document.documentElement, { attributes: true });

  return {
    fit: () => fit(calm ? 0 : 300),
    zoom(factor) {
      untouched = false;
      graph.zoom(graph.zoom() * factor, calm ? 0 : 200);
    },

    /** Nodes that are already drawn keep their places, and new ones start beside `near`. */
    show({ nodes, edges, near }) {
      const { x, y } = drawn.nodes.get(near) ?? {};
      const start = (n) => (x === undefined ? {} : { x: x + 20 * Math.cos(n), y: y + 20 * Math.sin(n) });
      drawn.nodes = new Map(nodes.map((node, n) => [node.id, Object.assign(drawn.nodes.get(node.id) ?? start(n), node)]));
      drawn.links = new Map(edges.map((edge) => [edge.id, { ...edge }]));
      graph.graphData({ nodes: [...drawn.nodes.values()], links: [...drawn.links.values()] });
    },

    mark(newStates, newSelected) {
      [states, selected] = [newStates, newSelected];
      wake();
    },

    destroy() {
      resizing.disconnect();
      theming.disconnect();
      clearTimeout(awake);
      graph.pauseAnimation();
    },
  };
}

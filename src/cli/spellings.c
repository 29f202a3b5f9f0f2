/* Flags that name a run's folder or need arithmetic are in original_runs.c. */
#include "cli/spellings.h"

#define MODEL "cfg|model|netType"

const gn_script gn_scripts[] = {
    {"train.py", "train"},
    {"main.lua", "train"},
    {"lightweight_gan", "train", "--cfg=lightweight"},
    {"stylegan2_pytorch", "train", "--cfg=stylegan2-pytorch"},
    {"test.py", "translate", "--preprocess=resize_and_crop --num-test=50"},
    {"gen_images.py|generate.py", "generate"},
    {"gen_video.py", "generate", "--interpolate=120 --fps=60"},
    {"style_mixing.py", "generate"},
    {"projector.py", "project", "--space=w --steps=1000"},
    {"calc_metrics.py", "eval"},
    {"dataset_tool.py", "pack"},
    {"legacy.py", "export"},
    {"visualizer.py|avg_spectra.py",
     .defaults = "Run the original on the file that `ganglion export RUN network.pkl` writes."},
    {"combine_A_and_B.py",
     .defaults = "`ganglion train --data=FOLDER` reads pairs from A/ and B/ as they are."},
    {0},
};

const gn_spelling gn_spellings[] = {
    /* Models. */
    {GN_IN_TRAINING, MODEL, "cycle_gan", .means = "--cfg=cyclegan"},
    {GN_IN_TRAINING, MODEL, "template",
     .refusal = "A model of your own is a family in C: see docs/examples."},
    {GN_IN_TRAINING, MODEL, "alexnetowt", .means = "--cfg=alexnet"},
    {GN_IN_TRAINING, MODEL, "alexnetowtbn", .means = "--cfg=alexnet-bn"},
    {GN_IN_TRAINING, MODEL, "vgg", .means = "--cfg=vgg-a"},
    {GN_IN_TRAINING, MODEL, "vggbn", .means = "--cfg=vgg-bn"},
    {GN_IN_TRAINING, MODEL, "googlenetbn", .means = "--cfg=googlenet-bn"},
    {GN_IN_TRAINING, MODEL, "ninbn", .means = "--cfg=nin-bn"},
    {GN_IN_LUA_LINE, "netType", "alexnet", .means = "--cfg=alexnet-towers"},
    {GN_IN_TRAINING, "cfg", "auto", .means = "--cfg=stylegan2"},
    {GN_IN_TRAINING, "cfg", "paper256",
     .means = "--cfg=stylegan2 --batch=64 --mbstd-group=8 --cbase=16384 --lr=0.0025 --gamma=1"},
    {GN_IN_TRAINING, "cfg", "paper512",
     .means = "--cfg=stylegan2 --batch=64 --mbstd-group=8 --lr=0.0025 --gamma=0.5"},
    {GN_IN_TRAINING, "cfg", "paper1024", .means = "--cfg=stylegan2 --gamma=2"},
    {GN_IN_TRAINING, "cfg", "cifar",
     .refusal = "Its discriminator is not here. The nearest is --cfg=stylegan2 --batch=64 "
                "--mbstd-group=32 --map-depth=2 --lr=0.0025 --gamma=0.01."},

    /* NVlabs' programs. */
    {GN_IN_STYLEGAN, "lr", .means = "--glr=$ --dlr=$"},
    {GN_IN_STYLEGAN, "allow-tf32", .is_switch = true, .means = "--tf32"},
    {GN_IN_STYLEGAN, "nhwc", .is_switch = true},
    {GN_IN_STYLEGAN, "resume", "noresume"},
    {GN_IN_STYLEGAN, "subset", .refusal = "Train on what `ganglion pack --max-images=N` writes."},
    {GN_IN_GENERATE, "shuffle-seed", .refusal = "Give --seeds in the order that you want."},
    {GN_IN_GENERATE, "num-keyframes",
     .refusal = "Give that many --seeds for each cell of the --grid."},
    {GN_IN_PROJECT, "save-video", .is_switch = true,
     .refusal = "The search is not filmed. Leave the flag out."},
    {GN_IN_EVAL, "gpus"},
    {GN_IN_EVAL, "mirror|verbose", .is_switch = true},
    {GN_IN_PACK, "resize-filter", "lanczos"},
    {GN_IN_PACK, "resize-filter", .refusal = "Leave it out, to resize with a Lanczos filter."},
    {GN_IN_PACK, "transform", "center-crop-wide",
     .refusal = "Give --transform=center-crop, as the networks train on wide pictures without "
                "black bars; or --transform=pad and a square --resolution, for the bars."},
    {GN_IN_EXPORT, "force-fp16", .is_switch = true,
     .refusal = "Leave it out, and give --precision=fp16 where the network is used."},

    /* pytorch-CycleGAN-and-pix2pix. */
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE, "gpu_ids", "-1", .means = "--device=cpu"},
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE, "gpu_ids", "0"},
    {GN_IN_PIX2PIX, "gpu_ids", "0,1", .means = "--gpus=2"},
    {GN_IN_PIX2PIX, "gpu_ids", "0,1,2", .means = "--gpus=3"},
    {GN_IN_PIX2PIX, "gpu_ids", "0,1,2,3", .means = "--gpus=4"},
    {GN_IN_PIX2PIX, "gpu_ids", "0,1,2,3,4,5,6,7", .means = "--gpus=8"},
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE, "gpu_ids",
     .refusal = "Name the GPUs in CUDA_VISIBLE_DEVICES, and start a rank for each with mpirun."},
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE, "verbose|use_wandb|no_html|save_by_iter", .is_switch = true},
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE,
     "wandb_project_name|display_winsize|display_freq|display_ncols|display_id|display_server|"
     "display_env|display_port|update_html_freq|save_latest_freq|save_epoch_freq|init_method"},
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE, "suffix", .refusal = "Put it at the end of --name."},
    {GN_IN_PIX2PIX | GN_IN_TRANSLATE, "dataset_mode", "colorization"},
    {GN_IN_PIX2PIX, "norm", "sync_batch", .means = "--norm=syncbatch"},
    {GN_IN_PIX2PIX, "norm", "sync_instance|syncinstance", .means = "--norm=instance"},
    {GN_IN_PIX2PIX, "phase", "train"},
    {GN_IN_PIX2PIX, "phase", .refusal = "Train on what `ganglion pack --split=NAME` writes."},
    {GN_IN_TRANSLATE, "dataset_mode", "unaligned", .means = "--dataset-mode=single"},
    {GN_IN_TRANSLATE, "max_dataset_size", .means = "--num-test=$"},
    {GN_IN_TRANSLATE, "serial_batches|no_flip", .is_switch = true},
    {GN_IN_TRANSLATE, "netG|netD|ngf|ndf|n_layers_D|norm|input_nc|output_nc|init_type|init_gain|"
                      "batch_size|num_threads"},

    /* lightweight-gan and stylegan2-pytorch. */
    {GN_IN_LUCIDRAINS, "lr", .means = "--learning-rate=$"},
    {GN_IN_LUCIDRAINS, "amp|fp16", .is_switch = true, .means = "--precision=fp16"},
    {GN_IN_LUCIDRAINS, "num_workers|calculate_fid_every", "None"},
    {GN_IN_LUCIDRAINS, "calculate_fid_every", .means = "--metrics=fid50k_full"},
    {GN_IN_LUCIDRAINS, "generate_top_k_frac", .means = "--generator-top-k-frac=$"},
    {GN_IN_LUCIDRAINS, "generate_top_k_gamma", .means = "--generator-top-k-gamma=$"},
    {GN_IN_LUCIDRAINS, "use_aim|log|clear_fid_cache|load_strict|save_frames", .is_switch = true},
    {GN_IN_LUCIDRAINS, "aim_repo|aim_run_hash|calculate_fid_num_images|results_dir|num_generate|"
                       "num_image_tiles|generate_types|interpolation_num_steps"},

    /* imagenet-multiGPU.torch. */
    {GN_IN_LUA, "backend|cudnnAutotune"},
    {GN_IN_LUA, "GPU", "1"},
    {GN_IN_LUA, "GPU", .refusal = "Name the GPU in CUDA_VISIBLE_DEVICES, which counts from 0."},
    {GN_IN_LUA, "retrain|optimState", "none"},
    {GN_IN_LUA, "retrain", .means = "--resume=$"},
    {GN_IN_LUA, "optimState",
     .refusal = "A checkpoint holds the optimiser too: give --from=CHECKPOINT in place of both."},
    {0},
};

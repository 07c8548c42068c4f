# The node groups and the pool of the tests of `plan`. Each variable is one change.

terraform {
  required_providers {
    aws        = { source = "registry.terraform.io/hashicorp/aws", version = "6.46.0" }
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes", version = "3.1.0" }
  }
}

# The tests point both at loopback through the environment.
provider "aws" {
  region                      = "us-east-1"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}

provider "kubernetes" {}

variable "subnets" {
  description = "The number of each subnet, by the letter of its zone"
  default     = { a = 1, b = 2, c = 3 }
}

variable "managed_groups" {
  type = map(object({ subnet = string, team = string, taint = string }))
}

variable "scaling_groups" {
  type = map(object({ subnets = list(string), max_size = number }))
}

variable "pools" {
  description = "The manifest of each pool, as JSON"
  type        = map(string)
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_subnet" "private" {
  for_each          = var.subnets
  vpc_id            = aws_vpc.main.id
  availability_zone = "us-east-1${each.key}"
  cidr_block        = "10.0.${each.value}.0/24"
}

resource "aws_eks_node_group" "managed" {
  for_each        = var.managed_groups
  cluster_name    = "prod"
  node_group_name = each.key
  node_role_arn   = "arn:aws:iam::123456789012:role/node"
  subnet_ids      = [aws_subnet.private[each.value.subnet].id]
  labels          = { team = each.value.team }
  taint {
    key    = "dedicated"
    value  = each.value.taint
    effect = "NO_SCHEDULE"
  }
  scaling_config {
    min_size     = 1
    max_size     = 5
    desired_size = 1
  }
}

resource "aws_autoscaling_group" "own" {
  for_each                  = var.scaling_groups
  name                      = each.key
  launch_configuration      = "lc"
  vpc_zone_identifier       = [for letter in each.value.subnets : aws_subnet.private[letter].id]
  min_size                  = 0
  max_size                  = each.value.max_size
  wait_for_capacity_timeout = "0"
  dynamic "tag" {
    for_each = {
      "kubernetes.io/cluster/prod"                              = "owned"
      "k8s.io/cluster-autoscaler/enabled"                       = "true"
      "k8s.io/cluster-autoscaler/node-template/label/team"      = each.key
      "k8s.io/cluster-autoscaler/node-template/taint/dedicated" = "${each.key}:NoSchedule"
    }
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = false
    }
  }
}

resource "kubernetes_manifest" "pool" {
  for_each = var.pools
  manifest = jsondecode(each.value)
}
